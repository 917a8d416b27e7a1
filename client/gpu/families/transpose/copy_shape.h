/* This module reduces a copy between two tensors to its fewest dimensions and its widest
 * element. It only computes, and needs no GPU. */
#pragma once

#include "client/gpu/families/transpose/copy_arguments.h"
#include "proto/graph/graph.h"

#define COPY_WIDEST_BYTES 16

/* The tensors have the same sizes and type. The result has at least one dimension, and none of size
 * 1 unless it is the only one. Neighbours that move together become one element, of at most
 * `widest_bytes`. */
struct copy_shape copy_shape_between(const struct tensor *from, const struct tensor *to,
                                     int widest_bytes);
struct copy_shape copy_shape_of_transpose(const struct graph *graph, int widest_bytes);

/* Returns the dimension along which the source is contiguous and the destination is not, or -1
 * if there is none. */
int copy_shape_source_row(const struct copy_shape *shape);
