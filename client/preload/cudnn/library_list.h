/* A library list is the preload's record of a heuristics query that cuDNN answers itself. The
 * program gets the configs that it would get without pretune, unless some are banned. The preload
 * follows what the program builds from them, to load a stored plan in place of compiling, and to
 * send the program's choice to the daemon as a provisional entry.
 *
 * A list is reference counted. The shadows of the graph, its heuristics, their configs and the
 * plans of a search each hold it. Its plans may be built on several threads at once. */
#pragma once

#include "client/preload/core/decision.h"
#include "client/preload/cudnn/shadow.h"

struct library_list {
    atomic_int holders;
    struct lookup lookup;
    struct decision decision;
    cudnnHandle_t handle;      /* the graph's; may be NULL */
    struct shadow_ref profile; /* the heuristics' */

    struct candidate_list suggested; /* after a miss: what suggestions_read() has found */
    bool compiles;                   /* the first suggestion is compiled at run time */
    double heuristics_us;            /* what cuDNN has taken so far, as it would without pretune */
    _Atomic int64_t building_us;
    atomic_int builds;
    _Atomic uint32_t first_built_rank;

    /* These follow PyTorch's search, whose winner is the plan that outlives the others. */
    atomic_int plans_alive;
    struct shadow_ref last_run;
    bool has_winner;
};

/* Takes the lookup's key and the decision, also if it is out of memory and returns NULL. */
struct library_list *library_list_new(struct lookup *lookup, struct decision *decision,
                                      cudnnHandle_t handle, struct shadow_ref profile);

/* These add and drop a reference, and take NULL. */
struct library_list *library_list_hold(struct library_list *list);
void library_list_release(struct library_list *list);

/* Reads the configs that cuDNN has just filled from the heuristics, and gives a shadow to those
 * that are to be followed. They stay the program's. */
void library_list_note_configs(const struct shadow *heuristics, const descriptor *configs,
                               int64_t count);

/* Reads the candidate that a plan is about to be built from, and returns false if it cannot. The
 * choice is left incomplete if nothing depends on it. */
bool library_list_read_candidate(const struct shadow *plan, struct listed_candidate *candidate);

/* Records that the program has built a plan from the list. `built` has the plan's data if it was
 * compiled in this process. Returns true if the plan is part of PyTorch's search, and so is to go
 * on holding the list. */
bool library_list_note_plan(struct library_list *list, const struct listed_candidate *built);

/* These record that a plan of PyTorch's search has run, or is being destroyed. */
void library_list_note_run(const struct shadow *plan);
void library_list_note_end(const struct shadow *plan);
