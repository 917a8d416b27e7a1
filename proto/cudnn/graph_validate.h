/* Whether a graph that no builder has made can be run on test data and computed by the reference.
 */
#pragma once

#include "proto/graph/graph.h"

/* If so, the reference reads only within the graph's tensors. Its operations must be in order. */
bool graph_is_valid(const struct graph *graph);
