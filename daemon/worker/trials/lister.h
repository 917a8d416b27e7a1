/* A lister is the worker's part of a family: it says which candidates there are for a problem, and
 * which knobs they have. Searching, verifying and timing are the same for all families. A listing
 * is one lister at work on one problem, and lives as long as the search, which owns it. Everything
 * here runs on the worker's main thread. */
#pragma once

#include "client/gpu/runtime/op.h"
#include "proto/base/text.h"
#include "proto/result/knobs.h"

struct listing {
    pretune_gpu *gpu;
    const struct graph *graph;
    bool exhaustive;
    bool first_only; /* as in the job */
    uint64_t workspace_cap_bytes;
    Pretune__Entry *const *inner_entries; /* as in the job */
    size_t inner_count;
    const struct lister *lister;
    void *state; /* the lister's own, zeroed at first */
    struct trials *trials;
    double heuristics_us;  /* the processor time of the queries that a program makes too */
    struct error shortage; /* that kept a candidate off the list; STATUS_OK if there was none */
};

struct lister {
    const struct backend *backend;
    bool needs_compiler;     /* its library's list depends on NVRTC */
    bool needs_gpu;          /* it cannot list from a device profile */
    int quick_count;         /* how many of its first suggestions a quick search tries */
    bool compiles_on_demand; /* a quick search compiles only what a request needs */
    bool lists_by_speed;     /* a quick search gives up after a hopeless suggestion */

    /* Optional: returns the lister to use for this problem, where the values above depend on it. */
    const struct lister *(*adapt)(const struct problem *problem);

    /* Optional: describes the problem to the library. `close` follows whatever the result. */
    size_t state_bytes;
    bool (*open)(struct listing *listing, struct error *error);
    void (*close)(struct listing *listing);

    /* Adds the library's own suggestions, best first, and if exhaustive every other engine. Here
     * and in `open`, STATUS_UNSUPPORTED says why there are none, and any other failure ends the
     * job. */
    bool (*list)(struct listing *listing, struct error *error);

    /* Optional, as a pair. `ranges` adds the knobs of the choice's engine, the likeliest to help
     * first. `configure` fills in a choice's notes, workspace and state, and compiles nothing. */
    void (*ranges)(struct listing *listing, const struct choice *choice, Pretune__Engine *engine);
    bool (*configure)(struct listing *listing, struct choice *choice, struct error *error);

    /* Writes the name that people read, such as "cudnn_engine_12". */
    void (*name)(const struct graph *graph, const struct choice *choice, struct text *name);
};

#define DECLARE_LISTER(id, ...) extern const struct lister id##_lister;
FAMILY_TABLE(DECLARE_LISTER)

/* The listers of all families, in the table's order, each with a comma after it. */
#define LIST_LISTER(id, ...) &id##_lister,
#define ALL_LISTERS FAMILY_TABLE(LIST_LISTER)

/* Adds a suggestion, with its notes and workspace filled in, unless the search has it already.
 * Returns its trial either way. */
struct trial *listing_add(struct listing *listing, const struct choice *choice);

/* Notes the failure of one candidate, which the lister leaves out and goes on. Returns false. */
bool listing_skip(struct listing *listing, const struct error *error);

/* Says whether the family's backend takes the choice, and gives the choice its workspace. It is not
 * for engines that compile. */
bool listing_prepares(struct listing *listing, struct choice *choice, struct error *error);

/* These add a knob for `ranges`. The second adds nothing if there are no values. */
Pretune__KnobInfo *ranges_add(Pretune__Engine *engine, struct knob_kind kind, int64_t minimum,
                              int64_t maximum);
void ranges_add_values(Pretune__Engine *engine, struct knob_kind kind, const int32_t *values,
                       size_t count);
