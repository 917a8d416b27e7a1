/* What a stored entry can say to a request. Constraints are no part of the key: they filter the
 * entry's one ranking. */
#ifndef DAEMON_POLICY_HIT_CHECK_H
#define DAEMON_POLICY_HIT_CHECK_H

#include "proto/result/candidate.h"

struct needs {
    Pretune__Effort effort;
    Pretune__Constraints constraints; /* always with a workspace limit */
    /* The exact graph, as a plan names it, whose short list needs plans; or NULL. */
    const char *graph;
    uint32_t generation; /* an entry of an earlier one is tuned afresh */
    bool dynamic;
    bool clean;             /* a noisy entry will not do */
    int64_t tier_waited_ms; /* by the request, before it came to want a job */

    /* Each makes it an errand. The candidate is only ever borrowed. */
    bool lists_engines;
    bool first_only; /* the plan of the library's first choice */
    const Pretune__Candidate *chosen;
};

bool needs_errand(const struct needs *needs);

/* A copy with a `graph` of its own, and the end of one. */
struct needs needs_copy(const struct needs *needs);
void needs_free(struct needs *needs);

/* Whether a search that was made for `a` is as good as one made for `b`. */
bool needs_include(const struct needs *a, const struct needs *b);

/* False, which is a miss, if there is no entry or its search skipped what the request asks for. */
bool coverage_holds(const Pretune__Entry *entry, const struct needs *needs);

/* The same, and the entry lacks none of the plans that are needed. */
bool coverage_is_complete(const Pretune__Entry *entry, const struct needs *needs);

/* Whether the entry has an answer of that effort, even if a better one may have been skipped. */
bool coverage_has_answer(const Pretune__Entry *entry, const struct needs *needs);

/* Whether the entry is only the library's own order, and the search that is needed is still to
 * come. Such an entry is called provisional. */
bool coverage_is_provisional(const Pretune__Entry *entry, const struct needs *needs);

/* The place, from 1, of the first ranked candidate that the constraints allow, or 0. */
size_t coverage_served_place(const Pretune__Entry *entry, const Pretune__Constraints *constraints);

/* Says why a lookup would miss, and leaves `error` alone if it would not. */
void coverage_explain_miss(const Pretune__Entry *entry, const struct needs *needs,
                           struct error *error);

/* Says why the constraints allow none of the entry's ranked candidates. */
void coverage_explain_refusal(const Pretune__Entry *entry, const Pretune__Constraints *constraints,
                              struct error *error);

#endif
