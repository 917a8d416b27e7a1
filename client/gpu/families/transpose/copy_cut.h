/* This module chooses how far a tile reaches along each dimension of a transpose, for the tiled
 * and the shifted kernel. A row of a tile is a part of it that is contiguous in one of the two
 * tensors. It only computes, and needs no GPU. */
#pragma once

#include "client/gpu/families/transpose/copy_shape.h"

#define SECTOR_BYTES 32 /* the least that memory moves */

/* One of the two tensors. Both are packed. */
struct side {
    int order[MAX_RANK];       /* the shape's dimensions, innermost first */
    int64_t strides[MAX_RANK]; /* in bytes */
    int64_t alignment_bytes;
};

struct cut {
    struct copy_shape shape;
    struct side source, target;
    int64_t extents[MAX_RANK];
};

static inline int64_t lowest_bit(int64_t value)
{
    return value & -value;
}

/* Returns a cut whose extents are still to be set by cut_grow(). */
struct cut cut_of_transpose(const struct graph *graph);

/* Doubles the shorter rows for as long as the tile fits in `most_bytes`. The source's rows end up
 * about 2^aspect times as long as the target's. */
void cut_grow(struct cut *cut, int64_t most_bytes, int aspect);

/* Returns the innermost dimension that the tile does not hold whole, or else the outermost. */
int cut_row_end(const struct cut *cut, const struct side *side);

int64_t cut_row_bytes(const struct cut *cut, const struct side *side);
int64_t cut_tile_bytes(const struct cut *cut);
