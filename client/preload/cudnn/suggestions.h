/* cuDNN's own suggestions for a graph, read as picks, and sent to the daemon to be kept. */
#pragma once

#include "client/gpu/runtime/descriptors.h"
#include "client/preload/core/lookup.h"

/* The configs that some framework would take before those that follow, in their order: each of a
 * new numerical class, or with a smaller workspace than its class had. There are none if the list
 * cannot be read. `bans` may be NULL. */
void suggestions_read(const struct question *question, const struct bans *bans,
                      const descriptor *configs, int64_t count, struct picks *picks);

/* A config as a choice with the notes that a worker would give it. */
bool suggestions_read_one(const struct question *question, descriptor config,
                          struct choice *choice);

/* Whether building all that cuDNN suggests for the graph would compile something. */
bool suggestions_need_compiling(const struct question *question, descriptor graph,
                                descriptor profile);

/* With `stock`, the picks become a provisional entry. Without it, only their plans are kept. */
void suggestions_keep(const struct question *question, const struct pick *picks, size_t count,
                      Pretune__StockCost *stock);
