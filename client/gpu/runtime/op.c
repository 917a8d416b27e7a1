#include "client/gpu/runtime/op.h"

#include <stdlib.h>
#include <string.h>

#include "client/gpu/runtime/kernel_cache.h"

/* Makes an op like `wanted`, which has no state yet. */
static pretune_op *prepare(const pretune_op *wanted, const ProtobufCBinaryData *plan,
                           struct error *error)
{
    const struct backend *backend = wanted->backend;
    pretune_op *op = calloc(1, sizeof *op + backend->state_bytes);

    if (!op) {
        error_set(error, STATUS_SHORTAGE, "out of memory");
        return NULL;
    }
    *op = *wanted;
    op->state = op + 1;
    if (gpu_enter(op->gpu, error)) {
        bool ok = plan ? backend->load(op, *plan, error) : backend->prepare(op, error);
        gpu_leave(op->gpu);
        if (ok)
            return op;
    }
    pretune_op_destroy(op);
    return NULL;
}

pretune_op *op_prepare(pretune_gpu *gpu, const struct backend *backend, const struct graph *graph,
                       const struct choice *choice, const ProtobufCBinaryData *plan,
                       struct error *error)
{
    return prepare(&(pretune_op){gpu, backend, *graph, *choice, .from_plan = plan}, plan, error);
}

/* cuDNN may refuse another size's cache, which costs no more than the compiling. */
pretune_op *op_prepare_cached(pretune_gpu *gpu, const struct backend *backend,
                              const struct graph *graph, const struct choice *choice,
                              ProtobufCBinaryData kernels, struct error *error)
{
    pretune_op *op =
        kernel_cache_usable(graph, kernels).len
            ? prepare(&(pretune_op){gpu, backend, *graph, *choice, .kernels = kernels}, NULL, error)
            : NULL;

    return op ? op : op_prepare(gpu, backend, graph, choice, NULL, error);
}

pretune_op *op_prepare_beside(const pretune_op *sibling, const struct graph *graph,
                              struct error *error)
{
    return prepare(
        &(pretune_op){sibling->gpu, sibling->backend, *graph, sibling->choice, .sibling = sibling},
        NULL, error);
}

void pretune_op_destroy(pretune_op *op)
{
    struct error ignored;

    if (op && op->backend->release && gpu_enter(op->gpu, &ignored)) {
        op->backend->release(op);
        gpu_leave(op->gpu);
    }
    free(op);
}

bool op_queue(pretune_op *op, const struct operands *operands, struct error *error)
{
    pretune_gpu *gpu = op->gpu;

    return (op->backend->family->library != PRETUNE__LIBRARY__CUDNN ||
            CUDNN_CALL(&gpu->vendor, error, cudnnSetStream, gpu->cudnn, operands->stream)) &&
           op->backend->launch(op, operands, error);
}

bool op_launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    pretune_gpu *gpu = op->gpu;

    if (!gpu_enter(gpu, error))
        return false;
    pthread_mutex_lock(&gpu->launching);
    bool ok = op_queue(op, operands, error);
    pthread_mutex_unlock(&gpu->launching);
    gpu_leave(gpu);
    return ok;
}

const void *op_scale_one(enum dtype dtype)
{
    static const uint16_t f16 = 0x3c00;
    static const float f32 = 1;
    static const double f64 = 1;
    static const int32_t i32 = 1;
    static const void *const ones[DTYPE_COUNT] = {
        [DTYPE_F16] = &f16, [DTYPE_F32] = &f32, [DTYPE_F64] = &f64, [DTYPE_I32] = &i32};

    return ones[dtype];
}

bool op_scale_is_zero(enum dtype dtype, const void *factor)
{
    switch (dtype) {
    case DTYPE_F16:
        return (*(const uint16_t *)factor & INT16_MAX) == 0;
    case DTYPE_F32:
        return *(const float *)factor == 0;
    case DTYPE_F64:
        return *(const double *)factor == 0;
    default:
        return *(const int32_t *)factor == 0;
    }
}

bool op_scale_is_one(enum dtype dtype, const void *factor)
{
    return memcmp(factor, op_scale_one(dtype), (size_t)dtypes[dtype].bytes) == 0;
}

const void *op_scale_zero(void)
{
    static const double zero; /* all bits clear, which is zero in every type */

    return &zero;
}
