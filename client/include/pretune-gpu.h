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

/* Builds answer->candidates[index], from its stored plan or kernel cache if cuDNN accepts that.
 * Refuses an answer for another GPU model or library build. The answer is only borrowed. On failure
 * *op is NULL. */
pretune_status pretune_op_create(pretune_gpu *gpu, const pretune_answer *answer, size_t index,
                                 pretune_op **op);

/* The op's queued work must have finished. NULL is fine. */
void pretune_op_destroy(pretune_op *op);

/* What an op reads and writes. docs/reference/problems.md lists each type's buffers in order. */
typedef struct pretune_buffer {
    const char *name; /* empty for a captured graph's */
    int64_t uid;      /* a captured graph's are those of the answer's problem */
    const char *dtype;
    size_t rank;
    const int64_t *dims; /* where a sparse problem's index decides, those that it was tuned with */
    const int64_t *strides; /* in elements */
    bool is_input;
    bool is_output; /* both if the op adds into it */
    bool on_host;   /* one number, which is read when the op is queued */
} pretune_buffer;

size_t pretune_op_buffer_count(const pretune_op *op);
size_t pretune_op_buffer_bytes(const pretune_op *op, size_t index);
/* It lives as long as the op. NULL past the last. */
const pretune_buffer *pretune_op_buffer(const pretune_op *op, size_t index);
size_t pretune_op_workspace_bytes(const pretune_op *op);

/* Either means that creating the op compiled nothing. */
bool pretune_op_used_stored_plan(const pretune_op *op);
bool pretune_op_used_kernel_cache(const pretune_op *op);

/* Queues the work on `stream`, a cudaStream_t or NULL, and overwrites the outputs. Each buffer must
 * be as aligned as the problem says, and the workspace to 256 bytes. */
pretune_status pretune_op_run(pretune_op *op, void *const *buffers, void *workspace, void *stream);

/* The same for the gather_gemm_scatter types, which add into D. `rows` is the length of both index
 * arrays, from 0 to the `rows` of the answer's problem. The indices are not checked. */
pretune_status pretune_op_run_rows(pretune_op *op, int64_t rows, void *const *buffers,
                                   void *workspace, void *stream);

#ifdef __cplusplus
}
#endif

#endif
