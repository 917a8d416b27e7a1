/* This header has the arguments of the depthwise kernels, and the shapes that they are built for.
 * It compiles as C and as CUDA.
 *
 * A thread has a few neighbouring channels, whose filters it holds in registers, and works through
 * items. An item is a tile of a few columns, in a strip of rows of one image. The thread goes down
 * the strip in steps, and loads each input row of the tile once. */
#pragma once

#include "client/gpu/runtime/kernel.h"

#define DEPTHWISE_THREADS 128

/* A row gives the kernels' name, the largest filter that they take, and the channels of a thread.
 * Then come the columns of a tile for each pass of enum depthwise_pass, in that order. A problem
 * gets the first row that it fits. */
/* clang-format off */
#define DEPTHWISE_KERNELS(X)             \
    X(row8,  1,  8, 2,  8, 8,  8,  8, 8) \
    X(3x3,   3,  3, 2,  8, 4,  8,  8, 4) \
    X(5x5,   5,  5, 2,  8, 4,  8,  8, 4) \
    X(7x7,   7,  7, 1,  8, 4,  8,  8, 4) \
    X(row32, 1, 32, 1, 16, 8, 16, 16, 8)
/* clang-format on */

enum depthwise_pass {
    DEPTHWISE_SAME,        /* the forward pass or the data gradient, with stride 1 */
    DEPTHWISE_DOWN,        /* the forward pass with stride 2 */
    DEPTHWISE_UP,          /* the data gradient with stride 2 */
    DEPTHWISE_FILTER,      /* the filter gradient with stride 1 */
    DEPTHWISE_FILTER_DOWN, /* the filter gradient with stride 2 */
    DEPTHWISE_PASS_COUNT
};

/* A batch of channels-last images. Strides are in bytes. */
struct depthwise_images {
    char *data;
    int64_t batch_stride;
    int64_t row_stride;
    int32_t column_stride;
    int32_t rows, columns;
    int32_t first_row,
        first_column; /* where step 0 of tile 0 begins, which may be in the padding */
};

struct depthwise_arguments {
    struct depthwise_images from, to; /* for a filter gradient, x and dy */
    void *filter;
    float *partial_sums; /* of a filter gradient: [worker][tap][channel] */

    /* A channel's filter is packed. The kernel's tap (r, s) is element
     * first_tap + r * tap_row_stride + s * tap_column_stride of it. */
    int32_t tap_rows, tap_columns;
    int32_t first_tap, tap_row_stride, tap_column_stride;

    uint32_t channels;
    uint32_t lanes;   /* the threads that it takes to cover all channels */
    uint32_t workers; /* such sets of threads; each takes every `workers`th item */
    uint32_t tiles, strips, items;
    int32_t first_step, end_step, strip_steps;
    uint32_t sums_per_block; /* of the kernel that adds up the partial sums; a power of two */
};
