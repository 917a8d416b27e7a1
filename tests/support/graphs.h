/* Captured graphs for tests. */
#pragma once

#include "proto/graph/graph.h"

/* The line of type `graph` for the descriptors that libpretune-gpu makes of it. The caller frees
 * it. No cuDNN is involved. */
char *graphs_capture(const struct graph *graph);

/* Graphs of known operations that no named type has. */
enum sample_graph {
    SAMPLE_MATMUL_SCALED_SIGMOID, /* by a value on the host, with one operand shared by the batch */
    SAMPLE_CLAMPED_DIFFERENCE,
    SAMPLE_CONV_GATED, /* two virtual branches that meet again */
    SAMPLE_POOLED_RELU,
    SAMPLE_COUNT
};

void graphs_sample(enum sample_graph which, struct graph *graph);
