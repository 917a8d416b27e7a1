/* The one order between two results for one key. Each comparison is negative if `a` wins, and
 * refines the one before it. */
#pragma once

#include "proto/base/error.h"

/* By how they were made: the later pin, the later generation, more effort, clean before noisy, the
 * first made, and the more often extended. It follows no pointer of theirs. */
int result_order_by_making(const Pretune__Entry *a, const Pretune__Entry *b);

/* Then by a hash of the ranking. Equal ones are one result, and can share their plans. */
int result_order_by_result(const Pretune__Entry *a, const Pretune__Entry *b);

/* Then by all but the plans. */
int result_order_totally(const Pretune__Entry *a, const Pretune__Entry *b);

/* Merges two results, and returns the one that stays. A loser's plans go with it, unless both are
 * one result: keeping those that the winner has use for would make the outcome depend on which
 * results had met before. `*changed` says whether the outcome differs from what `ours` was. */
Pretune__Entry *result_order_join(Pretune__Entry *ours, Pretune__Entry *theirs, bool *changed);

/* Whether `a` is a later state of the search that made `b`. Where it was made it stays, even if it
 * has become noisy: `b` could not serve the request that it was made for. */
bool result_order_extends(const Pretune__Entry *a, const Pretune__Entry *b);
