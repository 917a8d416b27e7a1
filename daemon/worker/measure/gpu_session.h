/* What the worker keeps on the GPU between jobs: kernels, a stream, events and counters. */
#pragma once

#include "client/gpu/runtime/gpu.h"
#include "daemon/worker/reference/kernel_arguments.h"

#define SESSION_COUNTERS 32

struct gpu_session {
    pretune_gpu *gpu;
    const struct vendor *vendor;
    CUmodule kernels;
    CUstream stream;
    CUevent start;
    CUevent stop;
    volatile struct gate_state *gate;
    uint64_t *counters; /* on the GPU */

    /* The functions below queue work on the stream. Their first error sticks until
     * gpu_session_wait(). */
    struct error error;
    bool failed;
};

/* Makes the GPU's context this thread's for good, and runs a control kernel. */
bool gpu_session_open(struct gpu_session *session, pretune_gpu *gpu, struct error *error);

void *gpu_session_allocate(struct gpu_session *session, uint64_t bytes, struct error *error);
void gpu_session_free(struct gpu_session *session, void *memory);

/* `threads` is how many the kernel could keep busy. */
void gpu_session_run(struct gpu_session *session, const char *kernel, int64_t threads,
                     const void *arguments);
void gpu_session_set(struct gpu_session *session, void *memory, uint8_t byte, uint64_t bytes);
void gpu_session_read(struct gpu_session *session, void *host, const void *memory, uint64_t bytes);
void gpu_session_mark(struct gpu_session *session, CUevent event);

/* Adds to counters[counter] how many of the bytes equal `byte`. */
void gpu_session_count_bytes(struct gpu_session *session, int counter, void *memory, uint8_t byte,
                             uint64_t bytes);

/* Leaves any error for the other. */
void gpu_session_wait_quietly(struct gpu_session *session);
bool gpu_session_wait(struct gpu_session *session, struct error *error);
