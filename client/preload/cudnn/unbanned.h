/* This module removes the banned configs from cuDNN's own answer to a heuristics query. A config
 * that cuDNN has filled cannot be changed, so the preload reads the list first, and then fills
 * the program's configs itself. It does so only if the list has something banned, or two lists
 * are joined.
 *
 * * A program other than PyTorch may remember a config by its index in the list. So for it, the
 * first config that is not banned takes the place of each that is.
 *
 * * The heuristics' shadow owns the filtered list, which is for one thread at a time. */
#pragma once

#include "client/preload/core/bans.h"
#include "client/preload/core/lookup.h"
#include "client/preload/cudnn/shadow.h"

/* Filters the list of heuristics that cuDNN has finalized. If all their suggestions are banned, the
 * list becomes what is not banned of cuDNN's fallback list. Returns one of the bans if that leaves
 * nothing either, and otherwise NULL. */
const Pretune__Candidate *unbanned_filter(struct shadow *heuristics, const struct lookup *lookup,
                                          const struct bans *bans);

/* Gives fallback heuristics cuDNN's ordinary list followed by its fallback list, without what is
 * banned. Returns one of the bans if they leave nothing, and otherwise NULL. */
const Pretune__Candidate *unbanned_join_lists(struct shadow *heuristics,
                                              const struct lookup *lookup, const struct bans *bans);

/* Fills the configs from the filtered list, or has cuDNN fill them if there is none. With NULL for
 * `configs` it only counts. */
cudnnStatus_t unbanned_fetch(const struct shadow *heuristics, int64_t capacity, int64_t *count,
                             descriptor *configs);

/* Takes NULL too. */
void unbanned_free(struct unbanned *list);
