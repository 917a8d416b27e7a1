/* This module checks a graph that came from a program's descriptors, and not from a type's syntax,
 * before anything is run on it. It keeps no state. */
#pragma once

#include "proto/graph/graph.h"

/* Says whether the graph can be run on test data and computed by the reference, which then reads
 * only within the graph's tensors. The operations must be in the order in which they run. */
bool graph_is_valid(const struct graph *graph);
