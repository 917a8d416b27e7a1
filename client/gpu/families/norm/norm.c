/* This is the backend of the family "pretune_norm", our own batch-norm inference. cuDNN's graph
 * API has no engine for a channels-first one, and compiles the others. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "client/gpu/families/norm/norm_arguments.h"
#include "client/gpu/runtime/op.h"

EMBED_KERNELS(norm_kernels, "client/gpu/families/norm/norm.fatbin");

/* The buffers of batchnorm_inference. */
enum {
    X,
    Y,
    MEAN,
    INV_STD,
    SCALE,
    BIAS
};

struct norm_state {
    struct kernel_launch launch;
    char kernel[24];
};

static bool prepare(pretune_op *op, struct error *error)
{
    struct norm_state *state = op->state;
    const struct tensor *x = &op->graph.tensors[X];
    bool is_wide =
        MIN(x->alignment_bytes, op->graph.tensors[Y].alignment_bytes) >= NORM_VECTOR_BYTES;
    int64_t per_thread = is_wide ? NORM_VECTOR_BYTES / dtypes[x->dtype].bytes : 1;
    int64_t blocks = howmany(tensor_elements(x), per_thread * KERNEL_THREADS);

    if (op->graph.operations[0].kind != OP_SUB || op->choice.algo_id != 0)
        return fail(error, STATUS_UNSUPPORTED, "this version has no such batch-norm kernel");
    if (blocks > INT32_MAX)
        return fail(error, STATUS_UNSUPPORTED, "%" PRId64 " blocks do not fit in one grid", blocks);
    snprintf(state->kernel, sizeof state->kernel, "normalize_%s%s", dtypes[x->dtype].name,
             is_wide ? "_wide" : "");
    state->launch = (struct kernel_launch){.name = state->kernel, .blocks = (uint32_t)blocks};
    return op->gpu->profile || (state->launch.module = gpu_module(op->gpu, norm_kernels, error));
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    struct norm_state *state = op->state;
    const struct tensor *x = &op->graph.tensors[X];
    void *const *buffers = operands->buffers;
    struct norm_arguments arguments = {
        buffers[X],    buffers[Y],         buffers[MEAN], buffers[INV_STD], buffers[SCALE],
        buffers[BIAS], tensor_elements(x), x->dims[1],    x->strides[1],
    };

    state->launch.stream = operands->stream;
    return gpu_launch(op->gpu, state->launch, &arguments, error);
}

const struct backend norm_backend = {
    .family = &norm_family,
    .state_bytes = sizeof(struct norm_state),
    .prepare = prepare,
    .launch = launch,
};
