/* Answering a heuristics query of cuDNN's graph API with the short list, and the plans made of it.
 *
 * What PyTorch does with the list is known, so it gets no more. Any other program may filter it in
 * its own way or hold a position in it, and gets cuDNN's whole list after ours.
 *
 * A framework in benchmark mode joins the fallback list to that, builds every plan, and times the
 * first ten. That would compile and run engines which are a thousand times slower than the winner.
 * So once a program has built one of ours and goes on down the list, cuDNN's are declined, and a
 * program that searches gets each class's winner ten times over. What comes after those is still
 * there when a workspace cannot be had. */
#pragma once

#include "client/preload/core/lookup.h"
#include "client/preload/cudnn/shadow.h"

struct offer {
    atomic_int holders;
    const struct vendor *vendor;
    struct question question;
    struct decision decision; /* with the picks */
    bool counts_gain;         /* what the problem costs in stock is known */
    double heuristics_us; /* not 0 if the picks are the library's own, and the cache lacks them */
    cudnnHandle_t handle; /* the graph's; may be NULL */
    struct link profile;  /* the heuristics' */
    bool repeats_winners;
    atomic_int plans_tried;
    atomic_bool has_built;
    atomic_bool has_built_small;                 /* a plan whose workspace no program lacks */
    _Atomic(descriptor) shared_plans[MAX_PICKS]; /* loaded once for all repeats */

    /* Until the heuristics are destroyed. */
    struct descriptors made;
    struct error error;
    descriptor engines[MAX_PICKS];
};

/* Both take NULL. */
struct offer *offer_hold(struct offer *offer);
void offer_release(struct offer *offer);

/* Before any heuristics but the fallback ones are finalized. `graph` may be NULL. On VERDICT_SERVE
 * the shadow has its offer, and on VERDICT_STEP_ASIDE it may have a library list. */
enum verdict offer_make(struct shadow *heuristics, struct shadow *graph, const void *caller);

/* For a graph that has had no such query. The caller frees the question's key and the bans. */
struct bans offer_ask_for_bans(const struct shadow *heuristics, const struct shadow *graph,
                               const void *caller, struct question *question);

/* Whether these are heuristics whose first results are ours. */
bool offer_answers(const struct shadow *shadow);

/* Fills the configs with the picks, or with NULL only counts. Returns how many, or -1. */
int64_t offer_fetch(struct offer *offer, int64_t capacity, descriptor *configs);

/* Notes which of the offer's picks a config is, or LIBRARY_PICK. */
void offer_mark(struct offer *offer, int pick, descriptor config);

/* ---- plan.c ---- */

/* In place of finalizing an execution plan. */
cudnnStatus_t plan_finalize(struct shadow *plan);
