/* What cuDNN answers to a heuristics query, without the configs that are banned. A config that
 * cuDNN has filled cannot be changed, so the preload reads the list first, and fills the program's
 * configs itself. It does so only if the list has something banned.
 *
 * A program other than PyTorch may hold a position in the list. So for it, the first config that is
 * not banned takes the place of each that is. The heuristics' shadow owns the list. */
#pragma once

#include "client/preload/core/lookup.h"
#include "client/preload/cudnn/shadow.h"

/* Once cuDNN has finalized the heuristics. If all their suggestions are banned, the list is what is
 * not banned of cuDNN's fallback list. If that leaves none either, it returns one of the bans. */
const Pretune__Candidate *unbanned_filter(struct shadow *heuristics,
                                          const struct question *question, const struct bans *bans);

/* The same for fallback heuristics whose list is to start with cuDNN's first list. */
const Pretune__Candidate *unbanned_join_lists(struct shadow *heuristics,
                                              const struct question *question,
                                              const struct bans *bans);

/* Reads the heuristics' results, whether or not they were filtered. `configs` may be NULL. */
cudnnStatus_t unbanned_fetch(const struct shadow *heuristics, int64_t capacity, int64_t *count,
                             descriptor *configs);

/* Takes NULL. */
void unbanned_free(struct unbanned *list);
