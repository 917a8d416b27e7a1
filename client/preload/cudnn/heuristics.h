/* This module handles a heuristics query of cuDNN's graph API, from finalizing its descriptor to
 * reading its configs. The program gets pretune's candidates (heuristics_result.h), or cuDNN's own
 * list without what is banned (library_list.h and unbanned.h), or the one followed by the other.
 *
 * On a miss, PyTorch with benchmark off gets only the first of cuDNN's suggestions. cuDNN takes
 * about 70 us for each config that it fills, and has about 40; PyTorch fetches all of them and runs
 * the first that it can. If it can run none, it asks for the fallback list with a new graph, and
 * the preload then puts cuDNN's whole list in front of that. So PyTorch ends with the kernel that
 * it would have had, also where it could run none of pretune's candidates.
 *
 * What a query needs is in its shadow. Any thread may call these functions for a query of its
 * own. */
#pragma once

#include "client/preload/cudnn/shadow.h"

/* Takes the place of cudnnBackendFinalize(). `caller` is an address in the calling code. */
cudnnStatus_t heuristics_finalize(struct shadow *heuristics, const void *caller);

/* Takes the place of reading CUDNN_ATTR_ENGINEHEUR_RESULTS. `count` and `configs` may be NULL. */
cudnnStatus_t heuristics_fetch(struct shadow *heuristics, int64_t capacity, int64_t *count,
                               descriptor *configs);
