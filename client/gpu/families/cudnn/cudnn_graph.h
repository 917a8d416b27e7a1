/* This module describes a problem's graph to cuDNN, as an operation graph of its backend API. A
 * captured graph is made again from its recorded descriptors, and any other from the general
 * form. The `struct descriptors` owns all that is made, and the module keeps no state. */
#pragma once

#include "client/gpu/runtime/descriptors.h"
#include "proto/graph/graph.h"

/* Returns the finalized operation graph, or NULL. */
descriptor descriptor_of_graph(struct descriptors *made, const struct graph *graph);

/* Returns the operation graph before it is finalized. The graph must not be a captured one. */
descriptor descriptor_of_operations(struct descriptors *made, const struct graph *graph);
