#include "client/gpu/families/cudnn/legacy_conv.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "client/gpu/families/transpose/copy.h"
#include "client/gpu/runtime/descriptors.h"
#include "proto/cudnn/cudnn_ports.h"
#include "proto/types/conv.h"

#define STAGED_ALIGNMENT 256

static bool narrow(const int64_t *values, int count, int *narrowed, struct error *error)
{
    for (int i = 0; i < count; i++) {
        if (values[i] > INT_MAX)
            return fail(error, STATUS_UNSUPPORTED,
                        "cuDNN's legacy API takes 32-bit sizes and strides, and %" PRId64
                        " is not one",
                        values[i]);
        narrowed[i] = (int)values[i];
    }
    return true;
}

bool legacy_describe_tensor(const pretune_gpu *gpu, const struct tensor *tensor,
                            cudnnTensorDescriptor_t *described, struct error *error)
{
    int dims[MAX_RANK];
    int strides[MAX_RANK];

    return narrow(tensor->dims, tensor->rank, dims, error) &&
           narrow(tensor->strides, tensor->rank, strides, error) &&
           CUDNN_CALL(&gpu->vendor, error, cudnnCreateTensorDescriptor, described) &&
           CUDNN_CALL(&gpu->vendor, error, cudnnSetTensorNdDescriptor, *described,
                      cudnn_dtype(tensor->dtype), tensor->rank, dims, strides);
}

static bool describe_filter(const pretune_gpu *gpu, const struct tensor *w, bool channels_last,
                            cudnnFilterDescriptor_t *described, struct error *error)
{
    int dims[MAX_RANK];

    if (!tensor_is_packed(w, channels_last))
        return fail(error, STATUS_UNSUPPORTED, "the filter is not packed in the input's layout");
    return narrow(w->dims, w->rank, dims, error) &&
           CUDNN_CALL(&gpu->vendor, error, cudnnCreateFilterDescriptor, described) &&
           CUDNN_CALL(&gpu->vendor, error, cudnnSetFilterNdDescriptor, *described,
                      cudnn_dtype(w->dtype), channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW,
                      w->rank, dims);
}

/* Sets the padding that cuDNN is told, and grows `x` by what is then missing. */
static void even_out_padding(const struct graph *graph, int64_t *pad, struct tensor *x)
{
    const struct conv_attributes *conv = &graph->operations[0].conv;

    for (int i = 0; i < x->rank - 2; i++) {
        int64_t reach = (graph->tensors[CONV_W].dims[i + 2] - 1) * conv->dilation[i] + 1;
        int64_t room = x->dims[i + 2] + 2 * conv->pad[i] - reach;
        pad[i] = conv->pad[i];
        if (room >= 0 && room / conv->stride[i] + 1 == graph->tensors[CONV_Y].dims[i + 2])
            continue;
        pad[i] = MIN(conv->pad[i], conv->post_pad[i]);
        x->dims[i + 2] += conv->pad[i] + conv->post_pad[i] - 2 * pad[i];
    }
}

/* Packs `copy`, which is at least as large as `tensor`, and finds it room. */
static void add_stage(struct legacy_conv *legacy, struct stage *stage, const struct tensor *tensor,
                      struct tensor *copy, bool channels_last)
{
    tensor_packed_strides(copy, channels_last, copy->strides);
    stage->offset_bytes = legacy->staged_bytes;
    stage->bytes = (uint64_t)roundup(tensor_span_bytes(copy), STAGED_ALIGNMENT);
    stage->inside = *copy;
    stage->inside.alignment_bytes = dtypes[tensor->dtype].bytes;
    memcpy(stage->inside.dims, tensor->dims, sizeof tensor->dims);
    legacy->staged_bytes += stage->bytes;
}

/* Sets the three tensors and the padding that cuDNN is given. */
static bool plan_stages(const struct graph *graph, bool repack, struct legacy_conv *legacy,
                        struct tensor *given, int64_t *pad, struct error *error)
{
    const struct tensor *x = &graph->tensors[CONV_X];
    struct stage *x_stage = &legacy->stages[CONV_X];

    memcpy(given, graph->tensors, COUNT_OF(legacy->stages) * sizeof *given);
    even_out_padding(graph, pad, &given[CONV_X]);
    if (!tensor_check_size(&given[CONV_X], error))
        return false;
    for (int i = CONV_X; i <= CONV_Y; i++) {
        const struct tensor *tensor = &graph->tensors[i];
        if (tensor_elements(&given[i]) > tensor_elements(tensor) ||
            (repack && !tensor_is_packed(tensor, false)))
            add_stage(legacy, &legacy->stages[i], tensor, &given[i],
                      !repack && conv_is_channels_last(graph));
    }
    for (int i = 2; i < x->rank; i++)
        x_stage->inside_offset_bytes += (graph->operations[0].conv.pad[i - 2] - pad[i - 2]) *
                                        given[CONV_X].strides[i] * dtypes[x->dtype].bytes;
    return true;
}

bool legacy_describe(const pretune_gpu *gpu, const struct graph *graph, const struct choice *choice,
                     struct legacy_conv *legacy, struct error *error)
{
    const struct vendor *vendor = &gpu->vendor;
    const struct operation *operation = &graph->operations[0];
    bool repack = choice_knob(choice, LEGACY_REPACK_KNOB, 0);
    int spatial = graph->tensors[CONV_X].rank - 2;
    struct tensor given[COUNT_OF(legacy->stages)];
    int64_t even_pad[MAX_SPATIAL] = {0};
    int pad[MAX_SPATIAL];
    int stride[MAX_SPATIAL];
    int dilation[MAX_SPATIAL];

    return plan_stages(graph, repack, legacy, given, even_pad, error) &&
           narrow(even_pad, spatial, pad, error) &&
           narrow(operation->conv.stride, spatial, stride, error) &&
           narrow(operation->conv.dilation, spatial, dilation, error) &&
           legacy_describe_tensor(gpu, &given[CONV_X], &legacy->x, error) &&
           legacy_describe_tensor(gpu, &given[CONV_Y], &legacy->y, error) &&
           describe_filter(gpu, &given[CONV_W], !repack && conv_is_channels_last(graph), &legacy->w,
                           error) &&
           CUDNN_CALL(vendor, error, cudnnCreateConvolutionDescriptor, &legacy->conv) &&
           CUDNN_CALL(vendor, error, cudnnSetConvolutionNdDescriptor, legacy->conv, spatial, pad,
                      stride, dilation,
                      operation->conv.flip ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION,
                      cudnn_dtype(operation->compute)) &&
           CUDNN_CALL(vendor, error, cudnnSetConvolutionGroupCount, legacy->conv,
                      (int)conv_groups(graph)) &&
           CUDNN_CALL(vendor, error, cudnnSetConvolutionMathType, legacy->conv,
                      (cudnnMathType_t)choice_knob(choice, LEGACY_MATH_KNOB, CUDNN_DEFAULT_MATH));
}

void legacy_free(const pretune_gpu *gpu, struct legacy_conv *legacy)
{
    if (legacy->x)
        gpu->vendor.cudnnDestroyTensorDescriptor(legacy->x);
    if (legacy->y)
        gpu->vendor.cudnnDestroyTensorDescriptor(legacy->y);
    if (legacy->w)
        gpu->vendor.cudnnDestroyFilterDescriptor(legacy->w);
    if (legacy->conv)
        gpu->vendor.cudnnDestroyConvolutionDescriptor(legacy->conv);
}

static bool ask_workspace(const pretune_op *op, size_t *bytes, struct error *error)
{
    const struct vendor *vendor = &op->gpu->vendor;
    const struct legacy_conv *l = op->state;
    int algo = (int)op->choice.algo_id;

    switch (op->graph.operations[0].kind) {
    case OP_CONV_FORWARD:
        return CUDNN_CALL(vendor, error, cudnnGetConvolutionForwardWorkspaceSize, op->gpu->cudnn,
                          l->x, l->w, l->conv, l->y, algo, bytes);
    case OP_CONV_BACKWARD_DATA:
        return CUDNN_CALL(vendor, error, cudnnGetConvolutionBackwardDataWorkspaceSize,
                          op->gpu->cudnn, l->w, l->y, l->conv, l->x, algo, bytes);
    default:
        return CUDNN_CALL(vendor, error, cudnnGetConvolutionBackwardFilterWorkspaceSize,
                          op->gpu->cudnn, l->x, l->y, l->conv, l->w, algo, bytes);
    }
}

static bool prepare(pretune_op *op, struct error *error)
{
    struct legacy_conv *legacy = op->state;
    size_t bytes = 0;

    if (!legacy_describe(op->gpu, &op->graph, &op->choice, legacy, error) ||
        !ask_workspace(op, &bytes, error))
        return false;
    op->workspace_bytes = legacy->staged_bytes + bytes;
    return legacy->staged_bytes == 0 || (legacy->copy_module = copy_module(op->gpu, error));
}

static bool convolve(const pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct vendor *vendor = &op->gpu->vendor;
    const struct legacy_conv *l = op->state;
    const void *one = op_scale_one(op->graph.operations[0].compute);
    void *x = operands->buffers[CONV_X];
    void *w = operands->buffers[CONV_W];
    void *y = operands->buffers[CONV_Y];
    size_t bytes = op->workspace_bytes - l->staged_bytes;
    void *workspace = bytes ? (char *)operands->workspace + l->staged_bytes : NULL;
    int algo = (int)op->choice.algo_id;

    switch (op->graph.operations[0].kind) {
    case OP_CONV_FORWARD:
        return CUDNN_CALL(vendor, error, cudnnConvolutionForward, op->gpu->cudnn, one, l->x, x,
                          l->w, w, l->conv, algo, workspace, bytes, op_scale_zero(), l->y, y);
    case OP_CONV_BACKWARD_DATA:
        return CUDNN_CALL(vendor, error, cudnnConvolutionBackwardData, op->gpu->cudnn, one, l->w, w,
                          l->y, y, l->conv, algo, workspace, bytes, op_scale_zero(), l->x, x);
    default:
        return CUDNN_CALL(vendor, error, cudnnConvolutionBackwardFilter, op->gpu->cudnn, one, l->x,
                          x, l->y, y, l->conv, algo, workspace, bytes, op_scale_zero(), l->w, w);
    }
}

/* Copies an input into its stage, or the output out of its. */
static bool copy_stage(const pretune_op *op, int index, const struct operands *operands,
                       struct error *error)
{
    const struct legacy_conv *legacy = op->state;
    const struct stage *stage = &legacy->stages[index];
    const struct tensor *tensor = &op->graph.tensors[index];
    void *data = operands->buffers[index];

    if (stage->bytes == 0)
        return true;
    char *copy = (char *)operands->workspace + stage->offset_bytes;
    char *inside = copy + stage->inside_offset_bytes;
    if (index == graph_output_index(&op->graph))
        return copy_tensor(op->gpu, legacy->copy_module, &stage->inside, inside, tensor, data,
                           operands->stream, error);
    return (index != CONV_X || CUDA_CALL(&op->gpu->vendor, error, cuMemsetD8Async,
                                         (CUdeviceptr)copy, 0, stage->bytes, operands->stream)) &&
           copy_tensor(op->gpu, legacy->copy_module, tensor, data, &stage->inside, inside,
                       operands->stream, error);
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct legacy_conv *legacy = op->state;
    const struct operation *operation = &op->graph.operations[0];
    void *given[COUNT_OF(legacy->stages)];

    for (int i = CONV_X; i <= CONV_Y; i++)
        given[i] = legacy->stages[i].bytes
                       ? (char *)operands->workspace + legacy->stages[i].offset_bytes
                       : operands->buffers[i];
    return copy_stage(op, operation->inputs[0], operands, error) &&
           copy_stage(op, operation->inputs[1], operands, error) &&
           convolve(op, &(struct operands){given, operands->workspace, .stream = operands->stream},
                    error) &&
           copy_stage(op, operation->outputs[0], operands, error);
}

static void release(pretune_op *op)
{
    legacy_free(op->gpu, op->state);
}

const struct backend legacy_backend = {
    .family = &legacy_family,
    .state_bytes = sizeof(struct legacy_conv),
    .prepare = prepare,
    .launch = launch,
    .release = release,
};
