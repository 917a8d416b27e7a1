/* A heuristics result is the preload's own answer to a heuristics query of cuDNN's graph API. This
 * module captures the graph, has it decided, and fills the program's configs with the candidates,
 * which are the entry's short list (proto/result/short_list.h).
 *
 * What PyTorch does with the list is known, so it gets no more than that. Any other program may
 * filter it in its own way or hold a position in it, and gets cuDNN's whole list after ours.
 *
 * A framework in benchmark mode joins the fallback list to that, builds every plan, and times the
 * first ten. That would compile and run engines which are a thousand times slower than the winner.
 * So once a program has built one of ours and goes on down the list, cuDNN's are declined, and a
 * program that searches gets each class's winner ten times over. What comes after those is still
 * there when a workspace cannot be had.
 *
 * A candidate whose replacement needs more workspace is listed a second time without it, for a
 * program that cannot allocate that much.
 *
 * A result is reference counted. The shadows of the graph, the heuristics, and their configs and
 * plans each hold it. Its plans may be built on several threads at once, so what changes then is
 * atomic or under MUTEX_RESULT_PLANS. */
#pragma once

#include "client/preload/core/decision.h"
#include "client/preload/cudnn/shadow.h"

struct heuristics_result {
    atomic_int holders;
    struct lookup lookup;
    struct decision decision; /* with the candidates */
    bool counts_gain;         /* what the problem costs without pretune is known */
    /* If the candidates are cuDNN's own and the cache lacks them: the time to list them. Else 0. */
    double heuristics_us;
    cudnnHandle_t handle;      /* the graph's; may be NULL */
    struct shadow_ref profile; /* the heuristics' */
    bool repeats_winners;

    /* execution_plan.c updates these as the program builds plans. */
    atomic_int plans_tried;
    atomic_bool has_built;       /* the plan of one of the candidates */
    atomic_bool has_built_small; /* a plan whose workspace no program lacks */
    _Atomic(descriptor) shared_plans[MAX_LISTED_CANDIDATES]; /* loaded once for all repeats */
    _Atomic(struct replacement *) replacements[MAX_LISTED_CANDIDATES]; /* prepared once likewise */

    /* Each candidate's engine. `made` owns them until the heuristics are destroyed. */
    struct descriptors made;
    struct error error;
    descriptor engines[MAX_LISTED_CANDIDATES];
};

/* These add and drop a reference, and take NULL. */
struct heuristics_result *heuristics_result_hold(struct heuristics_result *result);
void heuristics_result_release(struct heuristics_result *result);

/* Decides about a query, in any mode but the fallback one, before it is finalized. On
 * DECISION_SERVE the heuristics' shadow has its result, and on DECISION_STEP_ASIDE it may have a
 * library list. `graph` may be NULL. */
enum decision_action heuristics_result_make(struct shadow *heuristics, struct shadow *graph,
                                            const void *caller);

/* Returns the bans for a fallback query whose graph has had no other query, and fills in its
 * lookup. The caller frees the bans and the lookup's key. */
struct bans heuristics_result_find_bans(const struct shadow *heuristics, const struct shadow *graph,
                                        const void *caller, struct lookup *lookup);

/* Says whether the shadow is of heuristics whose first configs are a result's candidates. */
bool heuristics_result_answers(const struct shadow *shadow);

/* Fills the configs with the candidates and their repeats, or with NULL only counts them. Returns
 * how many there are, or -1 if cuDNN refuses to fill a config. */
int64_t heuristics_result_fetch(struct heuristics_result *result, int64_t capacity,
                                descriptor *configs);

/* Gives a config a shadow that holds the result. `position` is the index of its candidate, or
 * LIBRARY_CONFIG. If memory runs out, the only effect is that the program builds the plan
 * itself. */
void heuristics_result_mark(struct heuristics_result *result, int position, descriptor config);
