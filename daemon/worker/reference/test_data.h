/* What each input of a graph is filled with, so that every operation gets what it can work on. */
#pragma once

#include "daemon/worker/reference/kernel_arguments.h"
#include "proto/graph/graph.h"

enum test_data {
    DATA_RANDOM, /* dense, with full mantissas: shows rounding, and is what gets timed */
    DATA_EXACT,  /* a few ones among zeros, whose sums no type rounds: shows a single lost term */
    DATA_UNDEFINED, /* random, with NaN in what is only added with a factor of 0 */
    DATA_SCALED,    /* random, for the scaled form of a matrix product */
    DATA_COUNT
};

/* For the input at `data`. */
struct fill test_data_for(const struct graph *graph, int tensor, void *data, enum test_data kind,
                          uint64_t seed);

/* Whether its values say where other values are, so that it is right only as a whole. */
bool test_data_is_index(const struct graph *graph, int tensor);

/* Whether DATA_UNDEFINED differs from DATA_RANDOM. PyTorch's fused convolution without a residual
 * passes its own uninitialized output for one. */
bool test_data_has_undefined(const struct graph *graph);
