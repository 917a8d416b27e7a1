/* A graph's buffers in the host's memory, with the worker's test data and reference run there. */
#pragma once

#include "daemon/worker/reference/test_data.h"
#include "daemon/worker/reference/tolerance.h"

struct host_data {
    const struct graph *graph;
    void *buffers[MAX_TENSORS];
    struct expected expected[MAX_TENSORS];
};

/* Fills the inputs. Every bit of the other buffers is set. */
struct host_data host_data_new(const struct graph *graph, enum test_data kind, uint64_t seed);
void host_data_free(struct host_data *data);

/* Calculates the outputs that follow from the inputs alone, or the others. */
void host_data_expect(struct host_data *data, bool from_outputs);

/* Makes the reference the candidate: stores each output, rounded to its type. They must be small
 * enough to be sampled whole. */
void host_data_evaluate(struct host_data *data);

/* Of the output that is furthest off, after both kinds of host_data_expect(). */
struct comparison host_data_compare(const struct host_data *data, uint32_t notes);

/* Element `index` of the buffer with that name, counting with the last dimension fastest. */
double host_data_at(const struct host_data *data, const char *name, int64_t index);
