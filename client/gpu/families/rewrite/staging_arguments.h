/* This header has the arguments of the kernels in staging.cu. It compiles as C and as CUDA. */
#pragma once

#include "client/gpu/runtime/kernel.h"
#include "proto/rewrites/layouts.h"

#define CHUNK_BYTES 16
#define CHUNKS_PER_THREAD 4

/* A number from 1 to 2^31 by which kernels divide numbers below 2^31. */
struct divisor {
    uint32_t value;
    uint32_t shift;      /* the base-2 logarithm of the value, rounded up */
    uint32_t reciprocal; /* the low 32 bits of 2^(32 + shift) / value + 1 */
};

/* One side of a copy of lines. Sizes and strides are in bytes. */
struct lines {
    char *data;
    int64_t length;
    int64_t count;
    int64_t batch;
    int64_t stride;
    int64_t batch_stride;
};

/* Writes every line of `to`. What `from` lacks becomes zero, and what it has more is left out. */
struct lines_arguments {
    struct lines from, to;
    const char *from_end;       /* nothing from here on is read */
    struct divisor line_chunks; /* the aligned chunks that a line of `to` can touch */
    struct divisor line_count;
    uint32_t chunks;
};

/* A thread moves one vector of the staged channels, at several positions. Its number has four
 * digits, from the lowest: a near vector, a near position, a far vector and a far position. */
struct windows_arguments {
    void *tensor;
    void *staged;
    struct window_layout layout;
    struct divisor near_vectors;
    struct divisor near_positions;
    struct divisor far_vectors;
    struct divisor positions[MAX_SPATIAL];
    struct divisor staged_items;
    struct divisor staged_channels;
    struct divisor channels;
    struct divisor taps[MAX_SPATIAL];
    uint32_t vectors;          /* of one position */
    uint32_t position_count;   /* over all groups and items */
    uint32_t thread_positions; /* how far apart a thread's positions are */
};
