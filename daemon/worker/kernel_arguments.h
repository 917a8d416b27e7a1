/* What the worker's kernels are told. Each walks its range with however many blocks it is given. */
#ifndef WORKER_KERNEL_ARGUMENTS_H
#define WORKER_KERNEL_ARGUMENTS_H

#include "daemon/worker/reference.h"

#define REFERENCE_SLICE_TERMS 2048 /* summed by one warp */

enum fill_kind {
    FILL_UNIFORM, /* within +-parameter */
    FILL_SIGNS,   /* 1 or -1 with probability `parameter`, and otherwise 0 */
    FILL_BITS,    /* any pattern but all ones; the first are NaN, negative zero and subnormal */
};

struct fill_arguments {
    struct view row;
    enum fill_kind kind;
    double parameter;
    uint64_t seed;
};

/* Adds to *total how many elements have (bits & mask) == pattern. */
struct count_arguments {
    struct view view;
    int64_t element_count;
    uint64_t mask;
    uint64_t pattern;
    uint64_t *total;
};

struct checksum_arguments {
    const uint64_t *words;
    int64_t word_count;
    uint64_t *total;
};

/* Adds each sample's terms to sums[], and their squares to squares[]. */
struct reference_arguments {
    struct reference reference;
    struct sampling sampling;
    double *sums;
    double *squares;
};

/* Reads the sampled elements. What is not finite becomes NaN. */
struct gather_arguments {
    struct view view;
    struct sampling sampling;
    double *values;
};

/* Counts the elements of `packed` that differ from `source`, by the kind of value expected. */
struct compare_arguments {
    struct view source;
    struct view packed;
    uint64_t *ordinary;
    uint64_t *special;
    int halves; /* 1 if each element of `source` is two of `packed`, and otherwise 0 */
};

/* Spins, and adds to *lost_ns the time for which the GPU was doing something else. */
struct listen_arguments {
    uint64_t duration_ns;
    uint64_t *lost_ns;
};

/* Holds up the stream until *ticket, in host memory, has this value, or the time is up. */
struct gate_arguments {
    const volatile uint32_t *ticket;
    uint32_t value;
    uint64_t timeout_ns;
};

#endif
