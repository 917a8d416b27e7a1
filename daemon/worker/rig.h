/* One job's memory on the GPU: random inputs, the output and a workspace, each between guards. */
#ifndef WORKER_RIG_H
#define WORKER_RIG_H

#include "client/gpu/op.h"
#include "daemon/worker/bench.h"

#define GUARD_BYTES (256 * KIB)

/* NaN in every floating-point type. */
#define POISON 0xff

/* A buffer with its guards. `start` and `bytes` are multiples of 256. */
struct zone {
    char *start;
    uint64_t bytes;
};

enum test_data {
    DATA_RANDOM, /* dense, with full mantissas: shows rounding, and is what gets timed */
    DATA_EXACT,  /* a few ones among zeros, whose sums no type rounds: shows a single lost term */
    DATA_COUNT
};

struct rig {
    struct bench *bench;
    const struct graph *graph;
    void *arena;
    struct zone zones[MAX_TENSORS];
    void *buffers[MAX_TENSORS]; /* each no more aligned than the problem promises */
    uint64_t seed;
    enum test_data data;
    char *workspace_zone;
    uint64_t workspace_capacity;
};

/* Starts with random data. The rig needs rig_close() whatever the result. */
bool rig_open(struct rig *rig, struct bench *bench, const struct graph *graph, struct error *error);
void rig_close(struct rig *rig);

/* Queues filling the inputs. The same kind of data gives the same values again. */
void rig_fill(struct rig *rig, enum test_data data);

/* Fails with STATUS_SHORTAGE if the GPU has no room for it. */
bool rig_reserve_workspace(struct rig *rig, uint64_t bytes, struct error *error);

struct operands rig_operands(const struct rig *rig);

#endif
