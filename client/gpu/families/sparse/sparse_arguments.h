/* This header has the arguments of the gather-GEMM-scatter kernels, and the tiles that the fused
 * one is built for. It compiles as C and as CUDA. */
#pragma once

#include "client/gpu/runtime/kernel.h"

#define SPARSE_VECTOR_BYTES 16
#define SPARSE_MAX_STAGES 4

/* A tile's number, which is stored as a knob; its rows and columns; how many warps share its rows,
 * its columns and its sum; and the bytes along the sum that one stage of the pipeline holds. */
/* clang-format off */
#define SPARSE_ROW_TILES(X) \
    X(0, 128,  16, 8, 1, 1,  64) \
    X(1, 128,  32, 8, 1, 1,  64) \
    X(2,  64,  32, 4, 2, 1, 128) \
    X(3, 128,  64, 4, 2, 1,  64) \
    X(4,  64,  64, 4, 2, 1, 128) \
    X(5,  64, 128, 2, 4, 1,  64) \
    X(6, 128, 128, 4, 2, 1, 128) \
    X(7,  64, 256, 2, 4, 1,  64)

/* For the TN form, whose output is small and whose sum is long. */
#define SPARSE_SUM_TILES(X) \
    X(0,  16,  16, 1, 1, 8, 512) \
    X(1,  32,  32, 1, 1, 8, 256) \
    X(2,  64,  64, 2, 2, 2, 128) \
    X(3,  64, 128, 2, 4, 1, 128) \
    X(4, 128,  64, 4, 2, 1, 128) \
    X(5, 128, 128, 4, 2, 1, 128)
/* clang-format on */

/* Rows in shared memory are padded so that a fragment's loads fall into different banks. */
#define SPARSE_PITCH_ALONG_SUM(depth_bytes) ((depth_bytes) + SPARSE_VECTOR_BYTES)
#define SPARSE_PITCH_ACROSS_SUM(count, element_bytes) (((count) + 8) * (element_bytes))

/* A row-major matrix. */
struct sparse_matrix {
    char *data;
    const int32_t *index; /* which row each of the call's is; NULL for all rows in their order */
    int32_t columns;
    bool is_wide; /* each row starts at a multiple of SPARSE_VECTOR_BYTES */
};

/* sum += left right, of m by depth and depth by n. */
struct fused_arguments {
    struct sparse_matrix left, right, sum;
    int32_t m, n, depth;
    int32_t block_depth; /* the part of the sum that one block takes */
    int32_t stages;
};

/* Moves rows between a matrix and a packed one, in units of a vector or an element. */
struct move_arguments {
    struct sparse_matrix matrix;
    char *packed;
    int64_t rows;
    int64_t padded_rows; /* gathering fills those past `rows` with zeros */
    int64_t row_units;
};
