/* This module recognises the convolutions that our depthwise kernels take. Each channel has one
 * filter of its own, and the channels are innermost in memory. The type is f16, bf16 or f32. The
 * filter is at most 7x7, or one row or column of at most 32. There is no dilation, and the stride
 * is 1 or 2 along both axes. The module only computes. */
#pragma once

#include "proto/graph/graph.h"

struct depthwise_axis {
    int64_t x_size, y_size, taps;
    int64_t pad;        /* before the first element */
    int64_t strides[3]; /* in elements, of CONV_X, CONV_W and CONV_Y */
};

/* A filter of one dimension lies along `columns`, whichever axis of the tensors that is. */
struct depthwise {
    struct depthwise_axis rows, columns;
    int64_t stride;
};

/* Takes a graph of one convolution. Returns false unless it is such a one. */
bool depthwise_of(const struct graph *graph, struct depthwise *shape);
