/* The builder of the two pooling types. The buffers are x, y and any index, or the gradients. */
#pragma once

#include "proto/types/problem_type.h"

extern const struct type_syntax pool_syntax;

/* The tensors that a pooling operation's window moves over, and that it yields. */
const struct tensor *pool_input(const struct graph *graph, const struct operation *pool);
const struct tensor *pool_output(const struct graph *graph, const struct operation *pool);

/* Its index among the graph's tensors, or NO_TENSOR. */
int pool_index(const struct operation *pool);
