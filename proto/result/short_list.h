/* The short list is the part of an entry that a framework gets in place of cuDNN's suggestions. A
 * framework filters the suggestions by their numerical notes, and moves down the list when it
 * cannot allocate a workspace, and pretune sees neither. So the list holds the fastest and the
 * smallest-workspace candidate of each numerical class, in the entry's order.
 *
 * A list holds indices into its entry's candidates, and owns nothing. The module keeps no state,
 * and any thread may call it. */
#pragma once

#include "proto/base/limits.h"
#include "proto/result/candidate.h"

/* A numerical class is the candidates that are left when some of these notes are excluded. */
#define SHORT_LIST_NOTES (NOTE_NONDETERMINISTIC | NOTE_TF32 | NOTE_REDUCED_PRECISION)
#define NUMERICAL_CLASSES 8
#define MAX_SHORT_LIST 16

/* Every framework can allocate this much. Asking for less would be costly, since the engines that
 * need no workspace can take half a second a run. */
#define SMALL_WORKSPACE_BYTES (8 * MIB)

/* Says whether every framework accepts such a candidate, so that a list may end with it. */
bool short_list_ends_with(uint32_t notes, uint64_t workspace_bytes);

struct short_list {
    size_t count;
    struct short_item {
        size_t place; /* an index into the entry's candidates */
        /* The candidate is the fastest of a class or needs compiling. Any other's plan is built
         * faster than it is loaded. */
        bool has_use_for_plan;
    } items[MAX_SHORT_LIST];
};

struct short_list short_list_of(const Pretune__Entry *entry,
                                const Pretune__Constraints *constraints);

/* Returns the short list whose plans are stored. It leaves out our own kernels, which need no
 * plan, so that a program which can run only the library's is not left to compile them. */
struct short_list short_list_for_plans(const Pretune__Entry *entry,
                                       const Pretune__Constraints *constraints);

/* A search that runs out of time leaves classes untried. This adds one of the library's own
 * suggestions for each, so that a program which allows only that class still has a candidate. */
void short_list_add_untried(struct short_list *list, const Pretune__Entry *entry,
                            const Pretune__Constraints *constraints);
