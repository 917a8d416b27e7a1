/* A GPU session is what a worker keeps on its GPU from job to job: the kernels of
 * reference/kernels.cu, one stream, two events and some counters. It lasts until the process ends,
 * and only the main thread uses it.
 *
 * The functions that queue work on the stream return no error. After the first one fails, the
 * others do nothing until gpu_session_wait() returns that error. */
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
    volatile struct gate_state *gate; /* in host memory that the GPU can read and write */
    uint64_t *counters;               /* on the GPU */

    /* The first error in queueing since the last gpu_session_wait(), if `failed` is set. */
    struct error error;
    bool failed;
};

/* Makes the GPU's context current on this thread for good, and runs a control kernel to show that
 * the GPU works. */
bool gpu_session_open(struct gpu_session *session, pretune_gpu *gpu, struct error *error);

/* Returns GPU memory, or NULL on failure. gpu_session_free() accepts NULL. */
void *gpu_session_allocate(struct gpu_session *session, uint64_t bytes, struct error *error);
void gpu_session_free(struct gpu_session *session, void *memory);

/* Queues the kernel with that name. `arguments` is its struct from reference/kernel_arguments.h,
 * and `threads` is how many threads it could keep busy. */
void gpu_session_run(struct gpu_session *session, const char *kernel, int64_t threads,
                     const void *arguments);

/* These queue a memset, a copy to the host, and the recording of an event. */
void gpu_session_set(struct gpu_session *session, void *memory, uint8_t byte, uint64_t bytes);
void gpu_session_read(struct gpu_session *session, void *host, const void *memory, uint64_t bytes);
void gpu_session_mark(struct gpu_session *session, CUevent event);

/* Queues a kernel that adds to counters[counter] how many of the bytes equal `byte`. */
void gpu_session_count_bytes(struct gpu_session *session, int counter, void *memory, uint8_t byte,
                             uint64_t bytes);

/* Waits for the stream, and leaves any error for the next gpu_session_wait(). */
void gpu_session_wait_quietly(struct gpu_session *session);

/* Waits for the stream. Fails if the GPU reports an error, or if queueing has failed. */
bool gpu_session_wait(struct gpu_session *session, struct error *error);
