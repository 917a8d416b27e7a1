/* Answering a heuristics query of cuDNN's graph API with the short list. */
#ifndef PRELOAD_OFFER_H
#define PRELOAD_OFFER_H

#include "client/preload/question.h"
#include "client/preload/shadow.h"

/* In place of finalizing the heuristics. On VERDICT_SERVE the shadow has its offer. */
enum verdict offer_make(struct shadow *heuristics);

/* In place of reading their results. `count` and `configs` may be NULL. */
cudnnStatus_t offer_fetch(struct offer *offer, int64_t capacity, int64_t *count,
                          descriptor *configs);

/* NULL is fine. */
void offer_free(struct offer *offer);

#endif
