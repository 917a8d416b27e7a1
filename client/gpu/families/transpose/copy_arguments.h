/* This header has the arguments of the kernels in copy.cu and copy_planes.cu. Each struct starts
 * with the two pointers. It compiles as C and as CUDA. */
#pragma once

#include "client/gpu/runtime/kernel.h"

#define COPY_UNROLL 4 /* elements a thread, in the direct kernel */

/* A strided copy, with the destination's innermost dimension last. */
struct copy_shape {
    int rank;
    int element_bytes;
    int64_t dims[MAX_RANK];
    int64_t from_strides[MAX_RANK];
    int64_t to_strides[MAX_RANK];
};

struct direct_arguments {
    const void *from;
    void *to;
    uint64_t elements;
    struct copy_shape shape;
};

#define PIECE_BYTES 16 /* of each channel, for a thread of the planes' kernels */

struct planes_arguments {
    const void *from;
    void *to;
    uint32_t threads;
    uint32_t plane_pieces;
};

/* One dimension of a tile, as one of the two tensors has it. Strides are in bytes. */
struct tile_axis {
    int64_t stride;
    uint32_t shared_stride;
    uint32_t extent;
    uint32_t reciprocal; /* 2^32 / extent, rounded up */
};

/* A tile's dimensions, innermost first, and how many bytes a thread moves at once. */
struct tile_loops {
    int rank;
    uint32_t access_bytes;
    struct tile_axis axes[MAX_RANK];
};

/* One dimension of the grid of tiles. Every tile is whole: the last one starts early, and copies
 * some elements a second time. */
struct grid_axis {
    uint32_t count;
    uint32_t extent;
    uint64_t reciprocal; /* 2^64 / count, rounded up */
    int64_t last_start;
    int64_t from_stride;
    int64_t to_stride;
};

/* Shared memory holds the tile packed, in the source's order. */
struct tiled_arguments {
    const void *from;
    void *to;
    uint32_t tile_bytes;
    uint32_t swizzle_shift;
    struct tile_loops source; /* counts in accesses, and has no shared strides */
    struct tile_loops target; /* counts in elements; an access spans at most its first two axes */
    int grid_rank;
    struct grid_axis grid[MAX_RANK];
};

#define SHARED_LINE_BYTES 128 /* one word of each bank */

/* Shuffles the eight 16-byte parts of each line, so that a column is spread over the banks. */
SHARED_CODE uint32_t tile_swizzle(uint32_t offset, uint32_t shift)
{
    return offset ^ ((offset >> shift) & (SHARED_LINE_BYTES - 16));
}
