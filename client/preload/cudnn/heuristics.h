/* A heuristics query of cuDNN's graph API, from its start to its results. They are the picks of an
 * offer, or cuDNN's own list without what is banned, or the one and then the other. */
#pragma once

#include "client/preload/cudnn/shadow.h"

/* In place of finalizing them. `caller` is an address in the calling code. */
cudnnStatus_t heuristics_finalize(struct shadow *heuristics, const void *caller);

/* In place of reading their results. `count` and `configs` may be NULL. */
cudnnStatus_t heuristics_fetch(const struct shadow *heuristics, int64_t capacity, int64_t *count,
                               descriptor *configs);
