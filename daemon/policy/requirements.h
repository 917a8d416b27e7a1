/* This module defines what a request requires of the entry for its problem. hit_check.h tests an
 * entry against the requirements, and after a miss a job tunes until they are met. They are a plain
 * value, which any thread may use. */
#pragma once

#include "proto/result/candidate.h"

struct requirements {
    Pretune__Effort effort;
    Pretune__Constraints constraints; /* always with a workspace limit */
    /* The exact graph, as a plan names it, for which the best candidates need plans; or NULL. */
    const char *graph;
    uint32_t generation; /* an entry of an earlier generation is tuned afresh */
    bool dynamic;
    bool skips_rewrites;    /* their inner problems are not tuned for it */
    bool clean;             /* a noisy or outdated entry will not do */
    int64_t tier_waited_ms; /* how long the request has waited for the tier so far */

    /* Any of these makes it a one-off job, which asks a worker for something other than a search.
     * `chosen` is always borrowed. */
    bool lists_engines;
    bool first_only; /* the plan of the library's first choice */
    const Pretune__Candidate *chosen;
};

bool requirements_are_one_off(const struct requirements *requirements);

/* Returns a copy that owns its `graph`, which requirements_free() frees. */
struct requirements requirements_copy(const struct requirements *requirements);
void requirements_free(struct requirements *requirements);

/* Says whether a search that was made for `a` is as good as one made for `b`. */
bool requirements_include(const struct requirements *a, const struct requirements *b);
