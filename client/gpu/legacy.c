#include "client/gpu/legacy.h"

#include <inttypes.h>
#include <sys/param.h>

#include "client/gpu/copy.h"
#include "client/gpu/descriptors.h"
#include "proto/conv.h"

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
                      descriptor_dtype(tensor->dtype), tensor->rank, dims, strides);
}

static bool describe_filter(const pretune_gpu *gpu, const struct graph *graph,
                            cudnnFilterDescriptor_t *described, struct error *error)
{
    const struct tensor *w = &graph->tensors[CONV_W];
    bool channels_last = conv_is_channels_last(graph);
    int dims[MAX_RANK];

    if (!tensor_is_packed(w, channels_last))
        channels_last = !channels_last;
    if (!tensor_is_packed(w, channels_last))
        return fail(error, STATUS_UNSUPPORTED,
                    "cuDNN's legacy API takes only packed filters, in nchw or nhwc");
    return narrow(w->dims, w->rank, dims, error) &&
           CUDNN_CALL(&gpu->vendor, error, cudnnCreateFilterDescriptor, described) &&
           CUDNN_CALL(&gpu->vendor, error, cudnnSetFilterNdDescriptor, *described,
                      descriptor_dtype(w->dtype),
                      channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW, w->rank, dims);
}

/* Sets the padding that cuDNN is told, and the x that it is given. */
static bool even_out_padding(const struct graph *graph, struct legacy_conv *legacy, int64_t *pad,
                             struct tensor *given, struct error *error)
{
    const struct conv_attributes *conv = &graph->operations[0].conv;
    const struct tensor *x = &graph->tensors[CONV_X];

    *given = *x;
    for (int i = 0; i < x->rank - 2; i++) {
        int64_t reach = (graph->tensors[CONV_W].dims[i + 2] - 1) * conv->dilation[i] + 1;
        int64_t room = x->dims[i + 2] + 2 * conv->pad[i] - reach;
        pad[i] = conv->pad[i];
        if (room >= 0 && room / conv->stride[i] + 1 == graph->tensors[CONV_Y].dims[i + 2])
            continue;
        pad[i] = MIN(conv->pad[i], conv->post_pad[i]);
        given->dims[i + 2] += conv->pad[i] + conv->post_pad[i] - 2 * pad[i];
    }
    if (!tensor_check_size(given, error))
        return false;
    if (tensor_elements(given) == tensor_elements(x))
        return true;

    tensor_packed_strides(given, conv_is_channels_last(graph), given->strides);
    legacy->staged_bytes = (uint64_t)roundup(tensor_span_bytes(given), STAGED_ALIGNMENT);
    legacy->inside = *given;
    legacy->inside.alignment_bytes = dtypes[x->dtype].bytes;
    for (int i = 2; i < x->rank; i++) {
        legacy->inside.dims[i] = x->dims[i];
        legacy->inside_offset_bytes +=
            (conv->pad[i - 2] - pad[i - 2]) * given->strides[i] * dtypes[x->dtype].bytes;
    }
    return true;
}

bool legacy_describe(const pretune_gpu *gpu, const struct graph *graph, cudnnMathType_t math,
                     struct legacy_conv *legacy, struct error *error)
{
    const struct vendor *vendor = &gpu->vendor;
    const struct operation *operation = &graph->operations[0];
    int spatial = graph->tensors[CONV_X].rank - 2;
    int64_t even_pad[MAX_SPATIAL] = {0};
    int pad[MAX_SPATIAL];
    int stride[MAX_SPATIAL];
    int dilation[MAX_SPATIAL];
    struct tensor x;

    return even_out_padding(graph, legacy, even_pad, &x, error) &&
           narrow(even_pad, spatial, pad, error) &&
           narrow(operation->conv.stride, spatial, stride, error) &&
           narrow(operation->conv.dilation, spatial, dilation, error) &&
           legacy_describe_tensor(gpu, &x, &legacy->x, error) &&
           legacy_describe_tensor(gpu, &graph->tensors[CONV_Y], &legacy->y, error) &&
           describe_filter(gpu, graph, &legacy->w, error) &&
           CUDNN_CALL(vendor, error, cudnnCreateConvolutionDescriptor, &legacy->conv) &&
           CUDNN_CALL(vendor, error, cudnnSetConvolutionNdDescriptor, legacy->conv, spatial, pad,
                      stride, dilation,
                      operation->conv.flip ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION,
                      descriptor_dtype(operation->compute)) &&
           CUDNN_CALL(vendor, error, cudnnSetConvolutionGroupCount, legacy->conv,
                      (int)conv_groups(graph)) &&
           CUDNN_CALL(vendor, error, cudnnSetConvolutionMathType, legacy->conv, math);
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
    cudnnMathType_t math = (cudnnMathType_t)choice_knob(&op->choice, LEGACY_MATH_KNOB, 0);
    size_t bytes = 0;

    if (!legacy_describe(op->gpu, &op->graph, math, legacy, error) ||
        !ask_workspace(op, &bytes, error))
        return false;
    op->workspace_bytes = legacy->staged_bytes + bytes;
    return true;
}

static bool convolve(const pretune_op *op, void *x, const struct operands *operands,
                     struct error *error)
{
    const struct vendor *vendor = &op->gpu->vendor;
    const struct legacy_conv *l = op->state;
    const void *one = op_scale_one(op->graph.operations[0].compute);
    void *w = operands->buffers[CONV_W];
    void *y = operands->buffers[CONV_Y];
    size_t bytes = op->workspace_bytes - l->staged_bytes;
    void *workspace = bytes ? (char *)operands->workspace + l->staged_bytes : NULL;
    int algo = (int)op->choice.algo_id;

    switch (op->graph.operations[0].kind) {
    case OP_CONV_FORWARD:
        return CUDNN_CALL(vendor, error, cudnnConvolutionForward, op->gpu->cudnn, one, l->x, x, l->w,
                          w, l->conv, algo, workspace, bytes, op_scale_zero(), l->y, y);
    case OP_CONV_BACKWARD_DATA:
        return CUDNN_CALL(vendor, error, cudnnConvolutionBackwardData, op->gpu->cudnn, one, l->w, w,
                          l->y, y, l->conv, algo, workspace, bytes, op_scale_zero(), l->x, x);
    default:
        return CUDNN_CALL(vendor, error, cudnnConvolutionBackwardFilter, op->gpu->cudnn, one, l->x,
                          x, l->y, y, l->conv, algo, workspace, bytes, op_scale_zero(), l->w, w);
    }
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct legacy_conv *legacy = op->state;
    const struct tensor *x = &op->graph.tensors[CONV_X];
    void *x_data = operands->buffers[CONV_X];

    if (legacy->staged_bytes == 0)
        return convolve(op, x_data, operands, error);

    void *inside = (char *)operands->workspace + legacy->inside_offset_bytes;
    if (op->graph.operations[0].kind == OP_CONV_BACKWARD_DATA)
        return convolve(op, operands->workspace, operands, error) &&
               copy_tensor(op->gpu, &legacy->inside, inside, x, x_data, operands->stream, error);
    return CUDA_CALL(&op->gpu->vendor, error, cuMemsetD8Async, (CUdeviceptr)operands->workspace, 0,
                     legacy->staged_bytes, operands->stream) &&
           copy_tensor(op->gpu, x, x_data, &legacy->inside, inside, operands->stream, error) &&
           convolve(op, operands->workspace, operands, error);
}

static void release(pretune_op *op)
{
    legacy_free(op->gpu, op->state);
}

const struct backend legacy_backend = {
    .family = "cudnn_legacy",
    .library = PRETUNE__LIBRARY__CUDNN,
    .classes = CLASS_LEGACY_CONV,
    .state_bytes = sizeof(struct legacy_conv),
    .prepare = prepare,
    .launch = launch,
    .release = release,
};
