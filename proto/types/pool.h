/* This is the syntax of the two pooling types. Their buffers are x, y and an optional index, with
 * the gradients in place of x and y for the backward type. The module keeps no state. */
#pragma once

#include "proto/types/problem_type.h"

extern const struct type_syntax pool_syntax;

/* These return the tensor that the window moves over and the pooled one: x and y, or dx and dy for
 * a backward operation. */
const struct tensor *pool_input(const struct graph *graph, const struct operation *pool);
const struct tensor *pool_output(const struct graph *graph, const struct operation *pool);

/* Returns the number, among the graph's tensors, of the one that says where each maximum is, or
 * NO_TENSOR. */
int pool_index(const struct operation *pool);
