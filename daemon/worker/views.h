/* From a graph's tensors to what the kernels and the reference read. */
#ifndef WORKER_VIEWS_H
#define WORKER_VIEWS_H

#include "daemon/worker/reference.h"
#include "proto/graph.h"

/* A 16-byte element is two numbers of this format. */
struct number_format format_of(enum dtype dtype);
struct view view_of(const struct tensor *tensor, void *data);

/* Everything from the tensor's first element to its last, as one row. */
struct view view_of_span(const struct tensor *tensor, void *data);

/* The tensor repeated to the sizes of `shape`. */
struct view view_broadcast(const struct tensor *tensor, void *data, const struct tensor *shape);

/* For the graph's first operation, which is a convolution or a product. */
struct reference reference_of(const struct graph *graph, void *const *buffers);

/* One element of a pointwise operation. `other` is its second input, if it has one. */
double reference_pointwise(enum operation_kind kind, double value, double other);

#endif
