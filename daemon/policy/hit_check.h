/* This module decides whether a stored entry is a hit for a request, and explains a miss. A
 * request's constraints, such as its workspace limit, are no part of the cache's key: they
 * filter the entry's one ranking.
 *
 * * The versions of the families count too (see family_versions.h). pins_and_bans_apply()
 * excludes the candidates that were measured with another version of one of our kernels, and if
 * that leaves the request no candidate, it is a miss.
 *
 * Three flags say that an entry could be better. It is `stale` if a search is due, as after a
 * ban, and that is a miss. It is `noisy` if other work disturbed its times, and `outdated` if
 * this version has more to try. Those two are still hits, unless the requirements say `clean`.
 *
 * * The module keeps no state, and any thread may call it. */
#pragma once

#include "daemon/policy/requirements.h"
#include "proto/result/candidate.h"

/* Returns true for a hit. It is a miss if `entry` is NULL or stale, if its search had less effort
 * or an earlier generation than is required, or if it skipped a candidate that the request may
 * need. */
bool hit_check_holds(const Pretune__Entry *entry, const struct requirements *requirements);

/* Says whether the entry is a hit and also has all the plans that are required. */
bool hit_check_is_complete(const Pretune__Entry *entry, const struct requirements *requirements);

/* Says whether the entry has an allowed candidate from a search of the required effort and
 * generation, even if a better one may have been skipped. */
bool hit_check_has_answer(const Pretune__Entry *entry, const struct requirements *requirements);

/* Says whether the entry holds only the library's own order, and the required search is still to
 * come. Such an entry is called provisional. */
bool hit_check_is_provisional(const Pretune__Entry *entry, const struct requirements *requirements);

/* Returns the position, from 1, of the first ranked candidate that the constraints allow, or 0. */
size_t hit_check_served_place(const Pretune__Entry *entry, const Pretune__Constraints *constraints);

/* Sets `error` to why a lookup would miss, and leaves it alone if it would not. */
void hit_check_explain_miss(const Pretune__Entry *entry, const struct requirements *requirements,
                            struct error *error);

/* Sets `error` to why the constraints allow none of the entry's ranked candidates. */
void hit_check_explain_refusal(const Pretune__Entry *entry, const Pretune__Constraints *constraints,
                               struct error *error);
