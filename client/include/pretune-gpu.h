/* libpretune-gpu: turns an answer from libpretune into something that runs.
 *
 * It links no vendor library, and loads the CUDA driver, cuDNN and cuBLASLt when opened. It works
 * in the device's primary context, as the CUDA runtime does, so memory and streams from either API
 * serve. The tuner measures through this same code. */
#ifndef PRETUNE_GPU_H
#define PRETUNE_GPU_H

#include "pretune.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Says why this thread's last pretune_gpu or pretune_op call failed. */
const char *pretune_gpu_error(void);

/* One GPU with its library handles. Threads may share it; like CUDA, it does not survive a fork. */
typedef struct pretune_gpu pretune_gpu;

/* Zero is the default for every field but `size`. */
typedef struct pretune_gpu_options {
    size_t size;
    /* Which libraries to load. By default: those that the process has loaded already, then the
     * active Python environment's, then the system's. A process holds only one cuDNN. */
    const char *libs;
    const char *python;
    int64_t device; /* the CUDA ordinal */
} pretune_gpu_options;

/* clang-format off */
#define PRETUNE_GPU_OPTIONS_INIT {.size = sizeof(pretune_gpu_options)}
/* clang-format on */

/* `options` may be NULL. On failure *gpu is NULL. */
pretune_status pretune_gpu_open(const pretune_gpu_options *options, pretune_gpu **gpu);

/* Destroy its ops first. NULL is fine. */
void pretune_gpu_close(pretune_gpu *gpu);

/* What to tell libpretune so that its answers fit this GPU. It lives as long as the GPU does. */
typedef struct pretune_gpu_info {
    const char *uuid;          /* for pretune_request.device */
    const char *cudnn_path;    /* for pretune_client_options */
    const char *cublaslt_path; /* likewise */
    const pretune_environment *environment;
} pretune_gpu_info;

const pretune_gpu_info *pretune_gpu_get_info(const pretune_gpu *gpu);

/* One candidate, ready to run. */
typedef struct pretune_op pretune_op;

/* Builds answer->candidates[index], from the answer's stored plan if cuDNN accepts that. Refuses an
 * answer for another GPU model or library build. The answer is only borrowed. On failure *op is
 * NULL. */
pretune_status pretune_op_create(pretune_gpu *gpu, const pretune_answer *answer, size_t index,
                                 pretune_op **op);

/* The op's queued work must have finished. NULL is fine. */
void pretune_op_destroy(pretune_op *op);

/* The buffers, in order. Convolutions take x, w and y, or their gradients, whichever is the output;
 * matmul takes A, B, C and any bias; transpose takes the input and the output. */
size_t pretune_op_buffer_count(const pretune_op *op);
size_t pretune_op_buffer_bytes(const pretune_op *op, size_t index);
size_t pretune_op_workspace_bytes(const pretune_op *op);
bool pretune_op_used_stored_plan(const pretune_op *op);

/* Queues the work on `stream`, a cudaStream_t or NULL, and overwrites the output. Each buffer must
 * be as aligned as the problem says, and the workspace to 256 bytes. */
pretune_status pretune_op_run(pretune_op *op, void *const *buffers, void *workspace, void *stream);

#ifdef __cplusplus
}
#endif

#endif
