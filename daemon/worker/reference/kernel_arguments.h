/* These structs are the arguments of the kernels in kernels.cu, each of which takes one struct by
 * value. A kernel covers its whole range with however many blocks it is launched with. */
#pragma once

#include "daemon/worker/reference/attention_reference.h"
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

/* Adds to *total a hash of each word and its position. */
struct checksum_arguments {
    const uint64_t *words;
    int64_t word_count;
    uint64_t *total;
};

/* For a sum, the kernels add each sample's terms to values[] and their squares to scales[]. All
 * samples then share one scale, the largest root of those, which is written after the last of
 * scales[]. `scales` may be NULL, here and in struct formula_arguments. */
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

struct attention_arguments {
    struct attention_reference reference;
    struct sampling sampling;
    double *values;
    double *scales;
};

/* Reads the sampled elements into values[]. An element that is not finite becomes NaN. */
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

/* Spins for `duration_ns`, and sets *lost_ns to the time for which the GPU ran other processes. */
struct lost_time_arguments {
    uint64_t duration_ns;
    uint64_t *lost_ns;
};

/* The gate kernel and the host share this, in host memory. The host opens the gate by raising the
 * ticket. */
struct gate_state {
    uint32_t ticket;
    uint32_t clock_mhz; /* as the last gate found it, or 0 if it was interrupted */
};

/* Measures the GPU's clock, and then holds up the stream until the state has this ticket or the
 * timeout has passed. */
struct gate_arguments {
    volatile struct gate_state *state;
    uint32_t ticket;
    uint64_t timeout_ns;
};
