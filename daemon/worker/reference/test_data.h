/* This module chooses the test data for each input of a graph, so that every operation gets valid
 * values and no output overflows. It only describes the data, which fill.h generates. The functions
 * are pure. */
#pragma once

#include "daemon/worker/reference/fill.h"
#include "proto/graph/graph.h"

enum test_data {
    DATA_RANDOM, /* dense, with full mantissas: shows rounding, and is what gets timed */
    DATA_EXACT,  /* a few ones among zeros, whose sums no type rounds: shows a single lost term */
    DATA_UNDEFINED, /* random, with NaN in what is only added with a factor of 0 */
    DATA_SCALED,    /* random, for the scaled form of a matrix product */
    DATA_COUNT
};

/* Describes how to fill the input `tensor`, whose buffer is at `data`. */
struct fill test_data_for(const struct graph *graph, int tensor, void *data, enum test_data kind,
                          uint64_t seed);

/* Says whether the tensor holds indices of other values, so that it is valid only as a whole. */
bool test_data_is_index(const struct graph *graph, int tensor);

/* Says whether DATA_UNDEFINED differs from DATA_RANDOM. The case matters because PyTorch passes its
 * uninitialized output as the residual of a fused convolution that has none. */
bool test_data_has_undefined(const struct graph *graph);
