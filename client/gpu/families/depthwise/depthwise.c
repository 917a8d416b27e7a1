/* This is the backend of the family "pretune_depthwise", our own depthwise convolutions. They
 * are precompiled and take any size. A filter gradient sums into the workspace, and a second
 * kernel adds those sums up in a fixed order, so every pass is deterministic. */
#include <stdio.h>

#include "client/gpu/families/depthwise/depthwise_launch.h"
#include "client/gpu/runtime/op.h"
#include "proto/types/conv.h"

EMBED_KERNELS(depthwise_kernels, "client/gpu/families/depthwise/depthwise.fatbin");

struct depthwise_state {
    CUmodule module;
    struct depthwise_launch launch;
    char adding_kernel[32];
};

static bool prepare(pretune_op *op, struct error *error)
{
    struct depthwise_state *state = op->state;

    if (!depthwise_launch_of(&op->graph, &op->choice, &state->launch, error))
        return false;
    snprintf(state->adding_kernel, sizeof state->adding_kernel, "add_partial_sums_%s",
             dtypes[op->graph.tensors[CONV_W].dtype].name);
    op->workspace_bytes = state->launch.workspace_bytes;
    return op->gpu->profile || (state->module = gpu_module(op->gpu, depthwise_kernels, error));
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct depthwise_state *state = op->state;
    bool goes_back = op->graph.operations[0].kind == OP_CONV_BACKWARD_DATA;
    struct depthwise_arguments arguments = state->launch.arguments;
    struct kernel_launch first = {state->module, state->launch.kernel, state->launch.blocks,
                                  .stream = operands->stream, .threads = DEPTHWISE_THREADS};
    struct kernel_launch second = {state->module, state->adding_kernel, state->launch.adding_blocks,
                                   .stream = operands->stream};

    arguments.from.data = operands->buffers[goes_back ? CONV_Y : CONV_X];
    arguments.to.data = operands->buffers[goes_back ? CONV_X : CONV_Y];
    arguments.filter = operands->buffers[CONV_W];
    arguments.partial_sums = operands->workspace;
    return gpu_launch(op->gpu, first, &arguments, error) &&
           (second.blocks == 0 || gpu_launch(op->gpu, second, &arguments, error));
}

const struct backend depthwise_backend = {
    .family = &depthwise_family,
    .state_bytes = sizeof(struct depthwise_state),
    .prepare = prepare,
    .launch = launch,
};
