/* These structs say how a copy of a tensor in the workspace relates to the tensor itself. Such a
 * copy is called staged. Whatever a staged copy has beyond the tensor's own elements is zero. The
 * header compiles as C and as CUDA. */
#pragma once

#include "proto/base/limits.h"

/* A window has at most 2^TAP_BITS taps along a dimension. */
#define TAP_BITS 10

/* One spatial dimension. Tap t of the staged position p is the tensor's element at
 * p * step + t + first. */
struct window_axis {
    int64_t positions;
    int64_t taps;
    int64_t step;
    int64_t first;
    int64_t size;   /* of the tensor */
    int64_t stride; /* likewise, in elements */
};

/* A convolution's tensor, staged as a packed [group][item][position...][channel]. The channels of
 * a position are a window of the tensor, as [tap...][tensor's channel], followed by zeros. If the
 * channels are cut into parts, each part is staged like that, one after the other. */
struct window_layout {
    int64_t groups;
    int64_t group_stride;
    int64_t items; /* images, or output channels of a filter */
    int64_t staged_items;
    int64_t item_stride;
    int64_t parts;
    int64_t channels;        /* of one part */
    int64_t staged_channels; /* likewise */
    int64_t channel_stride;
    struct window_axis axes[MAX_SPATIAL]; /* the unused ones come first, and have size 1 */
};

/* The sizes of a matrix product. */
enum product_axis {
    AXIS_M,
    AXIS_N,
    AXIS_K,
    AXIS_BATCH,
    AXIS_NONE, /* always has size 1 */
    AXIS_COUNT
};

#define MATRIX_RANK 3

/* A batch of matrices or a bias, as its contiguous dimension, its lines and its batch. */
struct matrix_layout {
    enum product_axis axes[MATRIX_RANK];
    int64_t strides[MATRIX_RANK]; /* in elements */
    int64_t staged_strides[MATRIX_RANK];
};
