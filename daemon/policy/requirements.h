/* What a request asks of the entry for its problem. */
#pragma once

#include "proto/result/candidate.h"

struct requirements {
    Pretune__Effort effort;
    Pretune__Constraints constraints; /* always with a workspace limit */
    /* The exact graph, as a plan names it, whose short list needs plans; or NULL. */
    const char *graph;
    uint32_t generation; /* an entry of an earlier one is tuned afresh */
    bool dynamic;
    bool clean;             /* a noisy or outdated entry will not do */
    int64_t tier_waited_ms; /* by the request, before it came to want a job */

    /* Each makes it an errand. The candidate is only ever borrowed. */
    bool lists_engines;
    bool first_only; /* the plan of the library's first choice */
    const Pretune__Candidate *chosen;
};

bool requirements_are_one_off(const struct requirements *requirements);

/* A copy with a `graph` of its own, and the end of one. */
struct requirements requirements_copy(const struct requirements *requirements);
void requirements_free(struct requirements *requirements);

/* Whether a search that was made for `a` is as good as one made for `b`. */
bool requirements_include(const struct requirements *a, const struct requirements *b);
