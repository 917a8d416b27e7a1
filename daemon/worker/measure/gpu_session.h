/* What the worker keeps on the GPU between jobs: kernels, a stream, events and counters. */
#ifndef DAEMON_WORKER_MEASURE_GPU_SESSION_H
#define DAEMON_WORKER_MEASURE_GPU_SESSION_H

#include "client/gpu/runtime/gpu.h"
#include "daemon/worker/reference/kernel_arguments.h"

#define BENCH_COUNTERS 32

struct bench {
    pretune_gpu *gpu;
    const struct vendor *vendor;
    CUmodule kernels;
    CUstream stream;
    CUevent start;
    CUevent stop;
    volatile struct gate_state *gate;
    uint64_t *counters; /* on the GPU */

    /* The functions below queue work on the stream. Their first error sticks until bench_wait(). */
    struct error error;
    bool failed;
};

/* Makes the GPU's context this thread's for good, and runs a control kernel. */
bool bench_open(struct bench *bench, pretune_gpu *gpu, struct error *error);

void *bench_allocate(struct bench *bench, uint64_t bytes, struct error *error);
void bench_free(struct bench *bench, void *memory);

/* `threads` is how many the kernel could keep busy. */
void bench_run(struct bench *bench, const char *kernel, int64_t threads, const void *arguments);
void bench_set(struct bench *bench, void *memory, uint8_t byte, uint64_t bytes);
void bench_read(struct bench *bench, void *host, const void *memory, uint64_t bytes);
void bench_mark(struct bench *bench, CUevent event);

/* Adds to counters[counter] how many of the bytes equal `byte`. */
void bench_count_bytes(struct bench *bench, int counter, void *memory, uint8_t byte,
                       uint64_t bytes);

/* Leaves any error for the other. */
void bench_wait_quietly(struct bench *bench);
bool bench_wait(struct bench *bench, struct error *error);

#endif
