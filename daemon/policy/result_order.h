/* This module decides which of two results for the same problem and environment wins a merge. The
 * order is total and depends on the two entries alone, so all nodes of a fleet end up with the same
 * winner, in whatever order they meet the results.
 *
 * A comparison is negative if `a` wins, and positive if `b` does. The module keeps no state, and
 * any thread may call it. */
#pragma once

#include "proto/base/error.h"

/* Compares how the results were made. The first of these that differs decides:
 *
 *     1. the later pin
 *     2. the later generation
 *     3. more effort
 *     4. the wider search, which has covered more families or later versions of them, as
 *        family_versions_width() counts
 *     5. clean before noisy
 *     6. the one that was made first
 *     7. the one that was extended more often
 *
 * It does not look at the candidates or the plans. */
int result_order_by_origin(const Pretune__Entry *a, const Pretune__Entry *b);

/* Compares like result_order_by_origin(), and then by a hash of the ranking. Entries that are equal
 * here are copies of one result, and can share their plans. */
int result_order_by_result(const Pretune__Entry *a, const Pretune__Entry *b);

/* Merges two results and returns the winner. It frees neither. The winner gets the loser's plans
 * only if both are copies of one result: taking any plans that it has use for would make the
 * outcome depend on which results had met before. Sets `*changed` to whether the outcome differs
 * from what `ours` was. */
Pretune__Entry *result_order_join(Pretune__Entry *ours, Pretune__Entry *theirs, bool *changed);

/* Says whether `a` is a later state of the search that made `b`. On the node that made it, `a`
 * stays even if it has become noisy, because `b` could not serve the request that `a` was made
 * for. */
bool result_order_extends(const Pretune__Entry *a, const Pretune__Entry *b);
