/* From a graph's tensors to what the kernels and the reference read. */
#pragma once

#include "daemon/worker/reference/reference.h"
#include "proto/graph/graph.h"

/* A 16-byte element is two numbers of this format. */
struct number_format format_of(enum dtype dtype);
struct view view_of(const struct tensor *tensor, void *data);

/* Everything from the tensor's first element to its last, as one row. */
struct view view_of_span(const struct tensor *tensor, void *data);

/* The view repeated to the sizes of `shape`. */
struct view view_broadcast(struct view view, const struct tensor *shape);

/* For output `port` of an operation that is not elementwise, and for OP_BN_BACKWARD the sum that
 * replaces that input. `views` are those of the graph's tensors. */
struct reference reference_of(const struct graph *graph, const struct operation *operation,
                              int port, const struct view *views);
