/* A heuristics query that cuDNN answers itself. The program gets the list that it would get without
 * pretune, unless some of that is banned, and the preload follows what it builds from it: to load a
 * stored plan in place of compiling, and to have the daemon keep the program's choice.
 *
 * The graph, its heuristics, their configs and the plans of a search each hold the list. Its plans
 * may be built on several threads at once. */
#pragma once

#include "client/preload/core/lookup.h"
#include "client/preload/cudnn/shadow.h"

struct library_list {
    atomic_int holders;
    struct question question;
    struct decision decision;
    cudnnHandle_t handle; /* the graph's; may be NULL */
    struct link profile;  /* the heuristics' */

    struct picks suggested; /* of a miss, as suggestions_read() has them */
    bool compiles;          /* its first suggestion does */
    double heuristics_us;   /* what cuDNN has taken so far, as it would without pretune */
    _Atomic int64_t building_us;
    atomic_int builds;
    _Atomic uint32_t first_built_rank;

    /* Of PyTorch's search, whose winner is the plan that outlives the others. */
    atomic_int plans_alive;
    struct link last_run;
    bool has_winner;
};

/* Takes the question's key and the decision, also if it is out of memory and returns NULL. */
struct library_list *library_list_new(struct question *question, struct decision *decision,
                                      cudnnHandle_t handle, struct link profile);

/* Both take NULL. */
struct library_list *library_list_hold(struct library_list *list);
void library_list_release(struct library_list *list);

/* After cuDNN has filled the configs from the heuristics. */
void library_list_take_configs(const struct shadow *heuristics, const descriptor *configs,
                               int64_t count);

/* What a plan is about to be built from. The choice is left out if nothing depends on it. */
bool library_list_read_pick(const struct shadow *plan, struct pick *pick);

/* After a plan has been built from one of them. `built` has the plan's data if it is new. True if
 * the plan is to go on holding the list. */
bool library_list_take_plan(struct library_list *list, const struct pick *built);

/* For the plans that do. */
void library_list_note_run(const struct shadow *plan);
void library_list_note_end(const struct shadow *plan);
