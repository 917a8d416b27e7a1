/* This module computes the reference of a whole graph, one operation after another.
 *
 * An output is computed at its sampled elements only, and so is each virtual tensor that leads to
 * it element by element. A virtual tensor that a sum or a broadcast reads is computed whole. An
 * operation that reads another output of the graph takes what the candidate wrote there, since that
 * output has its own check. Attention is one operation, each of whose outputs has its own samples.
 *
 * The module keeps no state, and releases all of the device's memory before a call returns. */
#pragma once

#include "daemon/worker/reference/kernel_arguments.h"
#include "proto/graph/graph.h"

#define MAX_SAMPLES 65536

/* Where the steps run: on the GPU, or on the host in tests. */
struct reference_device {
    /* Returns zeroed memory for `count` doubles, or NULL if there is no room. */
    double *(*allocate)(struct reference_device *device, int64_t count);
    void (*release)(struct reference_device *device, double *memory, int64_t count);
    void (*read)(struct reference_device *device, double *host, const double *memory,
                 int64_t count);
    void (*sum)(struct reference_device *device, const struct reference_arguments *arguments);
    void (*pool)(struct reference_device *device, const struct reference_arguments *arguments);
    void (*formula)(struct reference_device *device, const struct formula_arguments *arguments);
    void (*attention)(struct reference_device *device, const struct attention_arguments *arguments);
};

/* The reference's values at an output's sampled elements, with the scales of formula.h. */
struct expected {
    struct sampling sampling;
    double *values;
    double *scales;
};

/* Fills in expected[i] for each output i of the graph that the operation writes, and frees what
 * that held before. The caller frees the results with expected_free(). Returns false if the
 * device's memory runs out. */
bool reference_eval_run(struct reference_device *device, const struct graph *graph,
                        void *const *buffers, const struct operation *operation,
                        struct expected *expected);
void expected_free(struct expected *expected);

/* Returns a set with bit i for each operation i that has to be computed for this one: itself, and
 * those that lead to it through virtual tensors. */
uint32_t reference_eval_steps(const struct graph *graph, const struct operation *operation);

/* Says whether the operation writes an output that follows from the inputs alone. With
 * `from_outputs`, says whether it writes one that depends on other outputs, and so has to be
 * computed again for each candidate. */
bool reference_eval_is_due(const struct graph *graph, const struct operation *operation,
                           bool from_outputs);

/* Chooses how many of the operation's outputs are sampled. Longer sums get fewer samples. */
struct sampling reference_eval_sampling(const struct graph *graph,
                                        const struct operation *operation);
