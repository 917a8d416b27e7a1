/* This header has the arguments of the kernels in copy_chunks.cu, and the index arithmetic that
 * they share with the host. A chunk is 16 bytes at an address that is a multiple of 16. Those
 * kernels load and store chunks, wherever the rows of the tensors start and end. Each struct of
 * arguments starts with the two pointers. It compiles as C and as CUDA. */
#pragma once

#include "client/gpu/families/transpose/copy_arguments.h"

#define CHUNK_BYTES 16
#define NO_SWIZZLE 31       /* a shift with which tile_swizzle() changes nothing */
#define ROWS_UNROLL 2       /* chunks a thread, in the rows kernel */
#define ROWS_LEAST_BYTES 48 /* of a tensor for the rows kernel: a chunk and its two neighbours */

/* An index that runs over several dimensions becomes an offset as a sum of terms. The first is the
 * index times a stride. Each further one counts how often the dimensions before it have wrapped
 * around, and multiplies that by the jump that this causes. Steps are in bytes. */
struct tile_term {
    int64_t global_step;
    uint32_t shared_step; /* modulo 2^32 */
    uint32_t reciprocal;  /* 2^32 / the indices between two wraps, rounded up */
};

struct tile_sum {
    int count;
    struct tile_term terms[MAX_RANK];
};

/* The rows that a tile has in one of the two tensors. They end in that tensor's cut dimension,
 * which is the innermost one that the tile does not hold whole. */
struct shifted_side {
    int grid_axis;         /* of the cut dimension; -1 if one tile covers it */
    uint32_t extent;       /* the most indices of the cut dimension in shared memory */
    uint32_t index_bytes;  /* what each of those adds to a row */
    uint32_t rows;         /* of a whole tile */
    uint32_t rows_per_cut; /* for each index of the other tensor's cut dimension */
    uint32_t row_chunks;
    uint32_t row_chunks_reciprocal;
    struct tile_sum starts; /* from a row's number to its first element */
};

/* One dimension of the grid of tiles. A tile also loads the `halo` indices before its own. */
struct shifted_axis {
    uint32_t count;
    uint32_t extent;
    uint32_t halo;
    uint64_t reciprocal; /* 2^64 / count, rounded up */
    int64_t size;
    int64_t from_stride;
    int64_t to_stride;
};

/* These only decide which banks of shared memory the threads of a warp read together. */
struct bank_plan {
    uint32_t swizzle_shift;
    uint32_t turn_mask;      /* 3 if each quarter of a warp starts at another word, or else 0 */
    uint32_t row_step;       /* the target's rows are taken this far apart, */
    uint32_t row_modulus;    /* modulo this, */
    uint32_t row_reciprocal; /* whose reciprocal is left 0 where the step is 1 */
};

/* An element's offset in shared memory equals its address in the source modulo 16, before the
 * swizzle. So whole chunks can be loaded, and the offset is still linear in each index. */
struct shifted_arguments {
    const void *from;
    void *to;
    uint64_t tensor_bytes;
    uint32_t seam_bytes; /* the target's rows pass from tile to tile at multiples of this */
    struct bank_plan banks;
    struct shifted_side source, target;
    struct tile_sum columns; /* from a position in a row of the target to shared memory */
    int grid_rank;
    struct shifted_axis grid[MAX_RANK];
};

/* As a tile_term, for the rows of a whole tensor. */
struct rows_term {
    int64_t step;
    uint64_t reciprocal; /* of 2^64 */
};

struct rows_arguments {
    const void *from;
    void *to;
    uint64_t tensor_bytes;
    uint64_t row_bytes;
    uint64_t row_reciprocal; /* 2^64 / row_bytes, rounded up */
    int term_count;
    struct rows_term terms[MAX_RANK]; /* from a row's number in the target to the source */
};

struct tile_place {
    int64_t global;
    uint32_t shared;
};

/* A chunk of a tile, as the number of its row and its bytes from the row's first chunk. */
struct chunk_slot {
    uint32_t row;
    uint32_t offset;
};

/* Is exact while the number and the divisor are below 2^16. */
SHARED_CODE uint32_t tile_divide(uint32_t number, uint32_t reciprocal)
{
#ifdef __CUDA_ARCH__
    asm("mul.hi.u32 %0, %0, %1;" : "+r"(number) : "r"(reciprocal));
    return number;
#else
    return (uint32_t)((uint64_t)number * reciprocal >> 32);
#endif
}

SHARED_CODE struct tile_place tile_first_term(const struct tile_sum *sum, uint32_t index)
{
    struct tile_place place = {index * sum->terms[0].global_step,
                               index * sum->terms[0].shared_step};

    return place;
}

SHARED_CODE struct tile_place tile_place_of(const struct tile_sum *sum, uint32_t index)
{
    struct tile_place place = tile_first_term(sum, index);

#ifdef __CUDACC__
#pragma unroll 1
#endif
    for (int t = 1; t < sum->count; t++) {
        uint32_t wraps = tile_divide(index, sum->terms[t].reciprocal);
        place.global += wraps * sum->terms[t].global_step;
        place.shared += wraps * sum->terms[t].shared_step;
    }
    return place;
}

SHARED_CODE struct chunk_slot chunk_slot_of(const struct shifted_side *side, uint32_t number)
{
    uint32_t row = tile_divide(number, side->row_chunks_reciprocal);
    struct chunk_slot slot = {row, (number - row * side->row_chunks) * CHUNK_BYTES};

    return slot;
}

/* The row may lie past the tile's last. */
SHARED_CODE struct chunk_slot target_slot_of(const struct shifted_arguments *a, uint32_t number)
{
    struct chunk_slot slot = chunk_slot_of(&a->target, number);

    slot.row *= a->banks.row_step;
    slot.row -= tile_divide(slot.row, a->banks.row_reciprocal) * a->banks.row_modulus;
    return slot;
}

/* A thread gathers word `w ^ turn` of its chunk in step w. */
SHARED_CODE uint32_t gather_turn(const struct bank_plan *banks, uint32_t thread)
{
    return thread / 8 & banks->turn_mask;
}
