/* This module says which kernels a program's call stands for, for the run's table of calls
 * (client/run/run_calls.h): the one that it runs, its replacement, and the one that the library
 * would have run without pretune. It keeps no state, and any thread may call it. */
#pragma once

#include "client/preload/core/decision.h"

/* `candidate` is what the program calls: an item of the decision's candidates, one that was read
 * from the library's own list, or NULL if that is not known. The result borrows from all three. */
struct call_kind call_kind_of(const struct lookup *lookup, const struct decision *decision,
                              const struct listed_candidate *candidate);
