/* Giving PyTorch only the first of cuDNN's suggestions on a miss.
 *
 * cuDNN takes about 70 us for each config that it fills, and has about 40. With benchmark off,
 * PyTorch fetches all of them and runs the first that it can. If it can run none, it asks for the
 * fallback list with a new graph, and the preload then puts cuDNN's whole list ahead of that. So
 * PyTorch ends with the kernel that it would have had, also where an offer did not do.
 *
 * Any thread may call these, with heuristics of its own. */
#pragma once

#include "client/preload/core/lookup.h"
#include "client/preload/cudnn/shadow.h"

/* After a query has been answered or left to cuDNN. It may set the heuristics' `left_out`. */
void first_only_consider(struct shadow *heuristics, const struct question *question);

/* For a fallback query on a new graph: whether the whole list is to come first. */
bool first_only_did_not_do(const struct question *question);
