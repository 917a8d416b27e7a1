/* The builder of the six convolution types. */
#ifndef PROTO_CONV_H
#define PROTO_CONV_H

#include "proto/problem.h"

#define CUDNN_ALIGNMENT_CAP 32

/* The graph's tensors, named for the forward convolution whichever of them is the output. */
enum {
    CONV_X,
    CONV_W,
    CONV_Y
};

extern const struct builder conv_builder;

int64_t conv_groups(const struct graph *graph);
bool conv_is_channels_last(const struct graph *graph);

#endif
