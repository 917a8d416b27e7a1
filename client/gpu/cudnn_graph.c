/* From the general graph form to a cuDNN operation graph. */
#include "client/gpu/descriptors.h"
#include "client/gpu/op.h"

/* How each kind of operation is spelled. `settings` makes the descriptor of its attributes. */
struct spelling_of_operation {
    cudnnBackendDescriptorType_t type;
    descriptor (*settings)(struct descriptors *made, const struct operation *operation, int rank);
    cudnnBackendAttributeName_t settings_port;
    cudnnBackendAttributeName_t input_ports[2];
    cudnnBackendAttributeName_t output_port;
};

cudnnDataType_t descriptor_dtype(enum dtype dtype)
{
    static const cudnnDataType_t types[DTYPE_COUNT] = {
        [DTYPE_F16] = CUDNN_DATA_HALF,      [DTYPE_BF16] = CUDNN_DATA_BFLOAT16,
        [DTYPE_F32] = CUDNN_DATA_FLOAT,     [DTYPE_F64] = CUDNN_DATA_DOUBLE,
        [DTYPE_E4M3] = CUDNN_DATA_FP8_E4M3, [DTYPE_E5M2] = CUDNN_DATA_FP8_E5M2,
        [DTYPE_I8] = CUDNN_DATA_INT8,       [DTYPE_U8] = CUDNN_DATA_UINT8,
        [DTYPE_I32] = CUDNN_DATA_INT32,     [DTYPE_I64] = CUDNN_DATA_INT64,
    };

    return types[dtype];
}

static void set_dtype(struct descriptors *made, descriptor target, cudnnBackendAttributeName_t name,
                      enum dtype dtype)
{
    cudnnDataType_t type = descriptor_dtype(dtype);

    descriptor_set(made, target, name, CUDNN_TYPE_DATA_TYPE, 1, &type);
}

static descriptor make_tensor(struct descriptors *made, const struct tensor *tensor)
{
    descriptor d = descriptor_new(made, CUDNN_BACKEND_TENSOR_DESCRIPTOR);

    set_dtype(made, d, CUDNN_ATTR_TENSOR_DATA_TYPE, tensor->dtype);
    descriptor_set(made, d, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, tensor->rank,
                   tensor->dims);
    descriptor_set(made, d, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, tensor->rank,
                   tensor->strides);
    descriptor_set_number(made, d, CUDNN_ATTR_TENSOR_UNIQUE_ID, tensor->uid);
    descriptor_set_number(made, d, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, tensor->alignment_bytes);
    descriptor_set(made, d, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1,
                   &tensor->is_virtual);
    descriptor_finalize(made, d, "describing a tensor to cuDNN");
    return d;
}

static descriptor conv_settings(struct descriptors *made, const struct operation *operation,
                                int rank)
{
    const struct conv_attributes *conv = &operation->conv;
    cudnnConvolutionMode_t mode = conv->flip ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION;
    descriptor d = descriptor_new(made, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    int spatial = rank - 2;

    set_dtype(made, d, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, operation->compute);
    descriptor_set(made, d, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1,
                   &mode);
    descriptor_set_number(made, d, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, spatial);
    descriptor_set(made, d, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, spatial,
                   conv->pad);
    descriptor_set(made, d, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, spatial,
                   conv->post_pad);
    descriptor_set(made, d, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, spatial,
                   conv->dilation);
    descriptor_set(made, d, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, spatial,
                   conv->stride);
    return d;
}

static descriptor matmul_settings(struct descriptors *made, const struct operation *operation,
                                  int rank)
{
    descriptor d = descriptor_new(made, CUDNN_BACKEND_MATMUL_DESCRIPTOR);

    (void)rank;
    set_dtype(made, d, CUDNN_ATTR_MATMUL_COMP_TYPE, operation->compute);
    return d;
}

static descriptor pointwise_settings(struct descriptors *made, const struct operation *operation,
                                     int rank)
{
    static const cudnnPointwiseMode_t modes[] = {
        [OP_ADD] = CUDNN_POINTWISE_ADD,
        [OP_RELU] = CUDNN_POINTWISE_RELU_FWD,
        [OP_GELU] = CUDNN_POINTWISE_GELU_APPROX_TANH_FWD,
    };
    descriptor d = descriptor_new(made, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);

    (void)rank;
    descriptor_set(made, d, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1,
                   &modes[operation->kind]);
    set_dtype(made, d, CUDNN_ATTR_POINTWISE_MATH_PREC, operation->compute);
    return d;
}

#define PORT(name) CUDNN_ATTR_OPERATION_##name
#define POINTWISE                                                                          \
    {                                                                                      \
        CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, pointwise_settings,                  \
            PORT(POINTWISE_PW_DESCRIPTOR), {PORT(POINTWISE_XDESC), PORT(POINTWISE_BDESC)}, \
            PORT(POINTWISE_YDESC)                                                          \
    }

static const struct spelling_of_operation spellings[] = {
    [OP_CONV_FORWARD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                         conv_settings,
                         PORT(CONVOLUTION_FORWARD_CONV_DESC),
                         {PORT(CONVOLUTION_FORWARD_X), PORT(CONVOLUTION_FORWARD_W)},
                         PORT(CONVOLUTION_FORWARD_Y)},
    [OP_CONV_BACKWARD_DATA] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                               conv_settings,
                               PORT(CONVOLUTION_BWD_DATA_CONV_DESC),
                               {PORT(CONVOLUTION_BWD_DATA_DY), PORT(CONVOLUTION_BWD_DATA_W)},
                               PORT(CONVOLUTION_BWD_DATA_DX)},
    [OP_CONV_BACKWARD_FILTER] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                 conv_settings,
                                 PORT(CONVOLUTION_BWD_FILTER_CONV_DESC),
                                 {PORT(CONVOLUTION_BWD_FILTER_X), PORT(CONVOLUTION_BWD_FILTER_DY)},
                                 PORT(CONVOLUTION_BWD_FILTER_DW)},
    [OP_MATMUL] = {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
                   matmul_settings,
                   PORT(MATMUL_DESC),
                   {PORT(MATMUL_ADESC), PORT(MATMUL_BDESC)},
                   PORT(MATMUL_CDESC)},
    [OP_ADD] = POINTWISE,
    [OP_RELU] = POINTWISE,
    [OP_GELU] = POINTWISE,
};

/* A convolution's scaling factors must be in its compute type, even at their defaults. */
static void set_scaling(struct descriptors *made, descriptor d, const struct operation *operation)
{
    static const cudnnBackendAttributeName_t ports[][2] = {
        [OP_CONV_FORWARD] = {PORT(CONVOLUTION_FORWARD_ALPHA), PORT(CONVOLUTION_FORWARD_BETA)},
        [OP_CONV_BACKWARD_DATA] = {PORT(CONVOLUTION_BWD_DATA_ALPHA),
                                   PORT(CONVOLUTION_BWD_DATA_BETA)},
        [OP_CONV_BACKWARD_FILTER] = {PORT(CONVOLUTION_BWD_FILTER_ALPHA),
                                     PORT(CONVOLUTION_BWD_FILTER_BETA)},
    };
    cudnnBackendAttributeType_t type =
        operation->compute == DTYPE_F64 ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;

    if (operation->kind >= COUNT_OF(ports))
        return;
    descriptor_set(made, d, ports[operation->kind][0], type, 1, op_scale_one(operation->compute));
    descriptor_set(made, d, ports[operation->kind][1], type, 1, op_scale_zero());
}

static descriptor make_operation(struct descriptors *made, const struct graph *graph,
                                 const struct operation *operation, const descriptor *tensors)
{
    const struct spelling_of_operation *spelling = &spellings[operation->kind];
    descriptor settings =
        spelling->settings(made, operation, graph->tensors[operation->output].rank);

    descriptor_finalize(made, settings, "describing an operation's attributes to cuDNN");
    descriptor d = descriptor_new(made, spelling->type);
    descriptor_link(made, d, spelling->settings_port, settings);
    for (int i = 0; i < operation->input_count; i++)
        descriptor_link(made, d, spelling->input_ports[i], tensors[operation->inputs[i]]);
    descriptor_link(made, d, spelling->output_port, tensors[operation->output]);
    set_scaling(made, d, operation);
    descriptor_finalize(made, d, "describing an operation to cuDNN");
    return d;
}

descriptor descriptor_of_graph(struct descriptors *made, const struct graph *graph)
{
    descriptor tensors[MAX_TENSORS] = {0};
    descriptor operations[MAX_OPERATIONS];

    if (graph->captured)
        return descriptor_of_captured(made, graph->captured);
    for (int i = 0; i < graph->tensor_count; i++)
        tensors[i] = make_tensor(made, &graph->tensors[i]);
    for (int i = 0; i < graph->operation_count; i++)
        operations[i] = make_operation(made, graph, &graph->operations[i], tensors);

    descriptor d = descriptor_new(made, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    descriptor_set(made, d, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                   graph->operation_count, operations);
    descriptor_set_handle(made, d, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
    return descriptor_finalize(made, d, "describing the graph to cuDNN") ? d : NULL;
}
