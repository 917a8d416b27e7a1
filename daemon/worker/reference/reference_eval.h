/* The reference of a whole graph, operation by operation.
 *
 * An output is computed at its sampled elements only, and so is each virtual tensor that leads to
 * it element by element. One that a sum or a broadcast reads is computed whole. An operation that
 * reads another output of the graph takes what the candidate wrote there, which is checked by
 * itself. */
#pragma once

#include "daemon/worker/reference/kernel_arguments.h"
#include "proto/graph/graph.h"

#define MAX_SAMPLES 65536

/* Where the steps run: on the GPU, or on the host in tests. */
struct reference_device {
    /* Zeroed. NULL if there is no room. */
    double *(*allocate)(struct reference_device *device, int64_t count);
    void (*release)(struct reference_device *device, double *memory, int64_t count);
    void (*read)(struct reference_device *device, double *host, const double *memory,
                 int64_t count);
    void (*sum)(struct reference_device *device, const struct reference_arguments *arguments);
    void (*pool)(struct reference_device *device, const struct reference_arguments *arguments);
    void (*formula)(struct reference_device *device, const struct formula_arguments *arguments);
};

/* The reference's values at an output's sampled elements, with the scales of formula.h. */
struct expected {
    struct sampling sampling;
    double *values;
    double *scales;
};

/* Fills in expected[i] for each output i of the graph that the operation writes, in place of what
 * it holds. False if memory runs out. */
bool reference_evaluate(struct reference_device *device, const struct graph *graph,
                        void *const *buffers, const struct operation *operation,
                        struct expected *expected);
void expected_free(struct expected *expected);

/* A bit for the operation, and for each that leads to it through virtual tensors. */
uint32_t reference_eval_steps(const struct graph *graph, const struct operation *operation);

/* Whether it writes an output that follows from the inputs alone or, with `from_outputs`, one that
 * has to be calculated anew for each candidate. */
bool reference_eval_is_due(const struct graph *graph, const struct operation *operation,
                           bool from_outputs);

struct sampling reference_eval_sampling(const struct graph *graph,
                                        const struct operation *operation);
