/* This module describes a graph's tensors and operations in the plain structs that the worker's
 * kernels read. The functions are pure, and the results only borrow the data that they point to. */
#pragma once

#include "daemon/worker/reference/attention_reference.h"
#include "proto/graph/graph.h"

/* For a type of 16 bytes, returns the format of half an element. */
struct number_format number_format_of(enum dtype dtype);
struct view view_of(const struct tensor *tensor, void *data);

/* Returns everything from the tensor's first element to its last, gaps included, as one
 * dimension. */
struct view view_of_span(const struct tensor *tensor, void *data);

/* Returns the view repeated to the sizes of `shape`. */
struct view view_broadcast(struct view view, const struct tensor *shape);

/* Describes how to compute output `port` of an operation that is not elementwise. For
 * OP_BN_BACKWARD, it describes the sum that replaces input `port`. `views` are those of the graph's
 * tensors. */
struct reference reference_of(const struct graph *graph, const struct operation *operation,
                              int port, const struct view *views);

/* Describes how to compute the tensor `output` of an attention graph. It must not be scratch. */
struct attention_reference attention_reference_of(const struct graph *graph, int output,
                                                  const struct view *views);
