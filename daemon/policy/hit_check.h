/* What a stored entry can say to a request. Constraints are no part of the key: they filter the
 * entry's one ranking. */
#pragma once

#include "daemon/policy/requirements.h"
#include "proto/result/candidate.h"

/* False, which is a miss, if there is no entry or its search skipped what the request asks for. */
bool hit_check_holds(const Pretune__Entry *entry, const struct requirements *requirements);

/* The same, and the entry lacks none of the plans that are needed. */
bool hit_check_is_complete(const Pretune__Entry *entry, const struct requirements *requirements);

/* Whether the entry has an answer of that effort, even if a better one may have been skipped. */
bool hit_check_has_answer(const Pretune__Entry *entry, const struct requirements *requirements);

/* Whether the entry is only the library's own order, and the search that is needed is still to
 * come. Such an entry is called provisional. */
bool hit_check_is_provisional(const Pretune__Entry *entry, const struct requirements *requirements);

/* The place, from 1, of the first ranked candidate that the constraints allow, or 0. */
size_t hit_check_served_place(const Pretune__Entry *entry, const Pretune__Constraints *constraints);

/* Says why a lookup would miss, and leaves `error` alone if it would not. */
void hit_check_explain_miss(const Pretune__Entry *entry, const struct requirements *requirements,
                            struct error *error);

/* Says why the constraints allow none of the entry's ranked candidates. */
void hit_check_explain_refusal(const Pretune__Entry *entry, const Pretune__Constraints *constraints,
                               struct error *error);
