/* What a framework is offered in place of cuDNN's suggestions. It filters them by numerical notes
 * and moves down the list when a workspace cannot be had, where pretune cannot see. So the list
 * holds the fastest and the smallest-workspace candidate of each numerical class, fastest first. */
#pragma once

#include "proto/base/limits.h"
#include "proto/result/candidate.h"

/* A class is what is left when some of these are excluded, which makes eight. */
#define SHORT_LIST_NOTES (NOTE_NONDETERMINISTIC | NOTE_TF32 | NOTE_REDUCED_PRECISION)
#define MAX_SHORT_LIST 16

/* No framework lacks this much, and the engines that need none can take half a second a run. */
#define SMALL_WORKSPACE_BYTES (8 * MIB)

/* Whether every framework takes such a candidate, so that a list may end with it. */
bool short_list_ends_with(uint32_t notes, uint64_t workspace_bytes);

struct short_list {
    size_t count;
    struct short_item {
        size_t place; /* in the entry */
        /* It leads a class or needs compiling. Any other is built faster than it is loaded. */
        bool has_use_for_plan;
    } items[MAX_SHORT_LIST];
};

struct short_list short_list_of(const Pretune__Entry *entry,
                                const Pretune__Constraints *constraints);

/* A search that runs out of time leaves classes untried. This adds one of the library's own
 * suggestions for each, so that a program which allows only that class still has a candidate. */
void short_list_add_untried(struct short_list *list, const Pretune__Entry *entry,
                            const Pretune__Constraints *constraints);
