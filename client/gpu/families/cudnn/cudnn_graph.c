#include "client/gpu/families/cudnn/cudnn_graph.h"

#include <assert.h>
#include <string.h>

#include "client/gpu/families/cudnn/cudnn_attention.h"
#include "client/gpu/runtime/op.h"
#include "proto/cudnn/captured.h"
#include "proto/cudnn/cudnn_ports.h"
#include "proto/types/attention.h"

/* ---- From the descriptors of a captured graph ---- */

#define SAME(ours, theirs) static_assert((int)(ours) == (int)(theirs), #ours)
SAME(CAPTURED_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
SAME(CAPTURED_TENSOR, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
SAME(CAPTURED_DATA_TYPE, CUDNN_ATTR_TENSOR_DATA_TYPE);
SAME(CAPTURED_DIMENSIONS, CUDNN_ATTR_TENSOR_DIMENSIONS);
SAME(CAPTURED_STRIDES, CUDNN_ATTR_TENSOR_STRIDES);
SAME(CAPTURED_FLOAT, CUDNN_TYPE_FLOAT);
SAME(CAPTURED_DOUBLE, CUDNN_TYPE_DOUBLE);
SAME(CAPTURED_UID, CUDNN_ATTR_TENSOR_UNIQUE_ID);
SAME(CAPTURED_LINK, CUDNN_TYPE_BACKEND_DESCRIPTOR);
SAME(CAPTURED_FRACTION, CUDNN_TYPE_FRACTION);

/* The graph's descriptors are made->owned[first...]. CUDA's hosts are little-endian, so a narrower
 * value is the start of an int64_t. */
static void set_attribute(struct descriptors *made, size_t first, descriptor target,
                          const json_t *attribute)
{
    int64_t type = captured_number(attribute, 1);
    size_t bytes = captured_value_bytes(type);
    size_t count = json_array_size(attribute) - 2;
    int64_t values[CAPTURED_MAX_VALUES] = {0};

    for (size_t i = 0; i < count; i++) {
        int64_t value = captured_number(attribute, 2 + i);
        const void *source = &value;
        if (type == CAPTURED_LINK)
            source = &made->owned[first + (size_t)value];
        memcpy((char *)values + i * bytes, source, bytes);
    }
    descriptor_set(made, target, (cudnnBackendAttributeName_t)captured_number(attribute, 0),
                   (cudnnBackendAttributeType_t)type,
                   (int64_t)(type == CAPTURED_FRACTION ? count / 2 : count), values);
}

static descriptor descriptor_of_captured(struct descriptors *made, const char *json)
{
    json_t *nodes = made->failed ? NULL : captured_parse(json, made->error);
    size_t first = made->count;
    descriptor last = NULL;

    made->failed = !nodes;
    for (size_t i = 0; !made->failed && i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        last = descriptor_new(made, (cudnnBackendDescriptorType_t)captured_number(node, 0));
        for (size_t at = 1; !made->failed && at < json_array_size(node); at++)
            set_attribute(made, first, last, json_array_get(node, at));
        if (i + 1 == json_array_size(nodes))
            descriptor_set_handle(made, last, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
        descriptor_finalize(made, last, "describing the graph to cuDNN");
    }
    json_decref(nodes);
    return made->failed ? NULL : last;
}

/* ---- From the general form ---- */

static void set_dtype(struct descriptors *made, descriptor target, cudnnBackendAttributeName_t name,
                      enum dtype dtype)
{
    descriptor_set_enum(made, target, name, CUDNN_TYPE_DATA_TYPE, (int32_t)cudnn_dtype(dtype));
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
    descriptor_set_if_true(made, d, CUDNN_ATTR_TENSOR_IS_VIRTUAL, tensor->is_virtual);
    descriptor_set_if_true(made, d, CUDNN_ATTR_TENSOR_IS_BY_VALUE, tensor->by_value);
    descriptor_finalize(made, d, "describing a tensor to cuDNN");
    return d;
}

static descriptor conv_settings(struct descriptors *made, const struct operation *operation,
                                int spatial)
{
    const struct conv_attributes *conv = &operation->conv;
    descriptor d = descriptor_new(made, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);

    set_dtype(made, d, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, operation->compute);
    descriptor_set_enum(made, d, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                        conv->flip ? CUDNN_CONVOLUTION : CUDNN_CROSS_CORRELATION);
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

static void set_fractions(struct descriptors *made, descriptor target,
                          cudnnBackendAttributeName_t name, int count, const int64_t *values)
{
    cudnnFraction_t fractions[MAX_SPATIAL];

    for (int i = 0; i < count; i++)
        fractions[i] = (cudnnFraction_t){values[i], 1};
    descriptor_set(made, target, name, CUDNN_TYPE_FRACTION, count, fractions);
}

static descriptor pool_settings(struct descriptors *made, const struct operation *operation,
                                int spatial)
{
    const struct conv_attributes *pool = &operation->conv;
    descriptor d = descriptor_new(made, CUDNN_BACKEND_RESAMPLE_DESCRIPTOR);

    descriptor_set_enum(made, d, CUDNN_ATTR_RESAMPLE_MODE, CUDNN_TYPE_RESAMPLE_MODE,
                        (int32_t)cudnn_pool_modes[pool->pool]);
    set_dtype(made, d, CUDNN_ATTR_RESAMPLE_COMP_TYPE, operation->compute);
    descriptor_set_enum(made, d, CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION, NAN_PROPAGATION_TYPE,
                        operation->propagates_nan);
    descriptor_set_enum(made, d, CUDNN_ATTR_RESAMPLE_PADDING_MODE, CUDNN_TYPE_PADDING_MODE,
                        pool->pool == POOL_MAX ? CUDNN_NEG_INF_PAD : CUDNN_ZERO_PAD);
    descriptor_set_number(made, d, CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, spatial);
    set_fractions(made, d, CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, spatial, pool->window);
    set_fractions(made, d, CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, spatial, pool->pad);
    set_fractions(made, d, CUDNN_ATTR_RESAMPLE_POST_PADDINGS, spatial, pool->post_pad);
    set_fractions(made, d, CUDNN_ATTR_RESAMPLE_STRIDES, spatial, pool->stride);
    return d;
}

static descriptor matmul_settings(struct descriptors *made, const struct operation *operation)
{
    descriptor d = descriptor_new(made, CUDNN_BACKEND_MATMUL_DESCRIPTOR);

    set_dtype(made, d, CUDNN_ATTR_MATMUL_COMP_TYPE, operation->compute);
    return d;
}

static descriptor pointwise_settings(struct descriptors *made, const struct operation *operation)
{
    descriptor d = descriptor_new(made, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);

    descriptor_set_enum(made, d, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
                        (int32_t)cudnn_ports[operation->kind].mode);
    set_dtype(made, d, CUDNN_ATTR_POINTWISE_MATH_PREC, operation->compute);
    if (operation->propagates_nan)
        descriptor_set_enum(made, d, POINTWISE_NAN_PROPAGATION, NAN_PROPAGATION_TYPE, true);
    return d;
}

static descriptor make_settings(struct descriptors *made, const struct operation *operation,
                                int spatial)
{
    enum operation_kind kind = operation->kind;
    descriptor d = operation_is_conv(kind)      ? conv_settings(made, operation, spatial)
                   : operation_is_pooling(kind) ? pool_settings(made, operation, spatial)
                   : kind == OP_MATMUL          ? matmul_settings(made, operation)
                                                : pointwise_settings(made, operation);

    descriptor_finalize(made, d, "describing an operation's attributes to cuDNN");
    return d;
}

/* A convolution's must be in its compute type, even at their defaults. */
static void set_factors(struct descriptors *made, descriptor d, const struct operation *operation)
{
    const cudnnBackendAttributeName_t *names = cudnn_ports[operation->kind].factors;
    cudnnBackendAttributeType_t type =
        operation->compute == DTYPE_F64 ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;

    if (operation_is_conv(operation->kind)) {
        descriptor_set(made, d, names[0], type, 1, op_scale_one(operation->compute));
        descriptor_set(made, d, names[1], type, 1, op_scale_zero());
    }
    for (int i = 0; operation_is_pointwise(operation->kind) && i < operation->input_count; i++)
        if (operation->factors[i] != 1)
            descriptor_set(made, d, names[i], CUDNN_TYPE_FLOAT, 1, &operation->factors[i]);
}

static descriptor make_operation(struct descriptors *made, const struct graph *graph,
                                 const struct operation *operation, const descriptor *tensors)
{
    const struct cudnn_ports *ports = &cudnn_ports[operation->kind];
    int spatial = graph->tensors[operation->outputs[0]].rank - 2;
    descriptor d = descriptor_new(made, ports->type);

    if (ports->settings)
        descriptor_link(made, d, ports->settings, make_settings(made, operation, spatial));
    if (ports->compute)
        set_dtype(made, d, ports->compute, operation->compute);
    if (ports->constant.name)
        descriptor_set_enum(made, d, ports->constant.name, ports->constant.type,
                            ports->constant.value);
    for (int i = 0; i < operation->input_count; i++)
        descriptor_link(made, d, ports->inputs[i], tensors[operation->inputs[i]]);
    for (int i = 0; i < operation->output_count; i++)
        descriptor_link(made, d, ports->outputs[i], tensors[operation->outputs[i]]);
    set_factors(made, d, operation);
    descriptor_finalize(made, d, "describing an operation to cuDNN");
    return d;
}

descriptor descriptor_of_operations(struct descriptors *made, const struct graph *graph)
{
    descriptor tensors[MAX_TENSORS] = {0};
    descriptor operations[MAX_OPERATIONS];

    if (attention_is(graph))
        return descriptor_of_attention(made, graph);
    for (int i = 0; i < graph->tensor_count; i++)
        tensors[i] = make_tensor(made, &graph->tensors[i]);
    for (int i = 0; i < graph->operation_count; i++)
        operations[i] = make_operation(made, graph, &graph->operations[i], tensors);

    descriptor d = descriptor_new(made, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    descriptor_set(made, d, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                   graph->operation_count, operations);
    descriptor_set_if_true(made, d, CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED,
                           graph->dynamic);
    descriptor_set_handle(made, d, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
    return d;
}

descriptor descriptor_of_graph(struct descriptors *made, const struct graph *graph)
{
    if (graph->captured)
        return descriptor_of_captured(made, graph->captured);
    descriptor d = descriptor_of_operations(made, graph);
    return descriptor_finalize(made, d, "describing the graph to cuDNN") ? d : NULL;
}
