/* What the copy kernels are told. */
#ifndef CLIENT_GPU_COPY_ARGUMENTS_H
#define CLIENT_GPU_COPY_ARGUMENTS_H

#include "client/gpu/kernel.h"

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

/* A tile's side: `in` runs along the source's rows and `out` along the destination's. */
struct tile_side {
    int64_t size;   /* of the whole dimension */
    int64_t stride; /* in the tensor in which it is not the innermost */
    uint32_t tile;
    uint32_t reciprocal; /* 2^32 / tile, rounded up */
};

struct tiled_arguments {
    const void *from;
    void *to;
    struct tile_side in;
    struct tile_side out;
    uint32_t pitch;          /* of a row in shared memory */
    struct copy_shape tiles; /* one element for each tile; `out` is last and `in` before it */
};

#endif
