/* What the worker's kernels are told. Each walks its range with however many blocks it is given. */
#pragma once

#include "daemon/worker/reference/fill.h"
#include "daemon/worker/reference/formula.h"

#define REFERENCE_SLICE_TERMS 2048 /* summed by one warp */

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

/* In both of these, `scales` may be NULL. A sum adds each sample's terms to values[] and their
 * squares to scales[], and its one scale, the largest root of those, goes after the last. */
struct reference_arguments {
    struct reference reference;
    struct sampling sampling;
    double *values;
    double *scales;
};

struct formula_arguments {
    struct formula formula;
    struct sampling sampling;
    double *values;
    double *scales;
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

/* In host memory. */
struct gate_state {
    uint32_t ticket;
    uint32_t clock_mhz; /* as the last gate found it, or 0 if it was interrupted */
};

/* Reads the clock, and holds up the stream until the ticket is this one, or the time is up. */
struct gate_arguments {
    volatile struct gate_state *state;
    uint32_t ticket;
    uint64_t timeout_ns;
};
