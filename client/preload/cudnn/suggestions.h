/* This module reads the configs that cuDNN's heuristics suggest as candidates, and sends such
 * candidates to the daemon to be stored. It keeps no state, and any thread may call it. */
#pragma once

#include "client/preload/core/candidate_list.h"
#include "client/preload/core/lookup.h"

/* Lists those of the configs that some framework would end up with, in their order: each that is
 * not banned and is of a new numerical class, or has a smaller workspace than its class had. The
 * list is empty if one of them cannot be read. The caller frees it. */
void suggestions_read(const struct lookup *lookup, const struct bans *bans,
                      const descriptor *configs, int64_t count, struct candidate_list *candidates);

/* Reads only a config's engine and cuDNN's notes on it, and not its knobs, which take longer. */
bool suggestions_read_engine(const struct host_library *library, descriptor config,
                             struct choice *choice);

/* Reads one config as a choice, with the notes that a worker would give it. */
bool suggestions_read_one(const struct lookup *lookup, descriptor config, struct choice *choice);

/* Says whether building all that cuDNN suggests for the graph would compile something. */
bool suggestions_need_compiling(const struct lookup *lookup, descriptor graph, descriptor profile);

/* Sends the candidates, which are only borrowed. With `stock` they become a provisional entry, and
 * with NULL only their plans are stored. */
void suggestions_send(const struct lookup *lookup, const struct listed_candidate *candidates,
                      size_t count, Pretune__StockCost *stock);
