#include "tests/support/graphs.h"

#include "client/gpu/families/cudnn/cudnn_graph.h"
#include "client/gpu/runtime/descriptors.h"
#include "proto/base/memory.h"
#include "proto/cudnn/captured.h"
#include "proto/problem/problem.h"
#include "proto/types/graph_builder.h"

/* A descriptor is its JSON array, which joins this list when it is finalized. */
static json_t *finalized;

static cudnnStatus_t create(cudnnBackendDescriptorType_t type, descriptor *created)
{
    *created = (descriptor)json_pack("[i]", type);
    return CUDNN_STATUS_SUCCESS;
}

static json_int_t read_value(cudnnBackendAttributeType_t type, const char *at)
{
    size_t bytes = captured_value_bytes(type);
    json_int_t value = 0;

    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        memcpy(&value, at, bytes);
        return bytes == sizeof(int32_t) ? (int32_t)value : value;
    }
    while (json_array_get(finalized, (size_t)value) != *(json_t *const *)at)
        value++;
    return value;
}

static cudnnStatus_t set(descriptor target, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t count, const void *values)
{
    json_t *attribute = json_pack("[ii]", name, type);
    json_t *owner = (json_t *)target;
    size_t place = 1;

    for (int64_t i = 0; i < (type == CUDNN_TYPE_FRACTION ? 2 * count : count); i++)
        json_array_append_new(
            attribute,
            json_integer(read_value(type, (const char *)values + i * captured_value_bytes(type))));
    while (place < json_array_size(owner) &&
           captured_number(json_array_get(owner, place), 0) < name)
        place++;
    json_array_insert_new(owner, place, attribute);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalize(descriptor target)
{
    json_array_append(finalized, (json_t *)target);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t destroy(descriptor target)
{
    json_decref((json_t *)target);
    return CUDNN_STATUS_SUCCESS;
}

char *graphs_capture(const struct graph *graph)
{
    static const struct vendor recorder = {
        .cudnnBackendCreateDescriptor = create,
        .cudnnBackendSetAttribute = set,
        .cudnnBackendFinalize = finalize,
        .cudnnBackendDestroyDescriptor = destroy,
    };
    struct error error;
    struct descriptors made = {&recorder, .error = &error};

    finalized = json_array();
    descriptor_finalize(&made, descriptor_of_operations(&made, graph), "the graph");
    descriptors_free(&made);
    char *line = must(captured_format(finalized));
    json_decref(finalized);
    return line;
}

static struct tensor shaped(struct graph_builder *builder, int rank, const int64_t *dims)
{
    struct tensor tensor = {.rank = rank};

    memcpy(tensor.dims, dims, (size_t)rank * sizeof *dims);
    tensor_packed_strides(&tensor, builder->channels_last, tensor.strides);
    return tensor;
}
#define SHAPE(builder, ...) \
    shaped(builder, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static int add_half(struct graph_builder *builder, const char *name, struct tensor shape)
{
    return graph_builder_buffer(builder, name, shape, DTYPE_F16);
}

static void build_matmul(struct graph_builder *builder)
{
    struct tensor result = SHAPE(builder, 4, 96, 128);
    struct tensor one = SHAPE(builder, 1, 1, 1);
    int a = add_half(builder, "a", SHAPE(builder, 4, 96, 64));
    int b = add_half(builder, "b", SHAPE(builder, 1, 64, 128));
    int product = graph_builder_virtual(builder, result);

    one.by_value = true;
    graph_builder_operation(builder, OP_MATMUL, TENSORS(a, b), TENSORS(product));
    int scaled = graph_builder_pointwise(builder, OP_MUL, product,
                                         graph_builder_buffer(builder, "scale", one, DTYPE_F32));
    graph_builder_operation(builder, OP_SIGMOID, TENSORS(scaled),
                            TENSORS(add_half(builder, "y", result)));
}

static void build_difference(struct graph_builder *builder)
{
    struct tensor x = SHAPE(builder, 4, 32, 10, 12);
    int value = add_half(builder, "x", x);

    value = graph_builder_pointwise(builder, OP_SUB, value, add_half(builder, "x2", x));
    value = graph_builder_pointwise(builder, OP_MAX, value,
                                    graph_builder_channels(builder, "low", x, DTYPE_F16));
    value = graph_builder_pointwise(builder, OP_MIN, value,
                                    graph_builder_channels(builder, "high", x, DTYPE_F32));
    graph_builder_operation(builder, OP_IDENTITY, TENSORS(value),
                            TENSORS(add_half(builder, "y", x)));
}

static void build_gated(struct graph_builder *builder)
{
    struct tensor y = SHAPE(builder, 4, 64, 10, 12);
    int x = add_half(builder, "x", SHAPE(builder, 4, 32, 12, 14));
    int w = add_half(builder, "w", SHAPE(builder, 64, 32, 3, 3));
    int conv = graph_builder_virtual(builder, y);

    graph_builder_operation(builder, OP_CONV_FORWARD, TENSORS(x, w), TENSORS(conv))->conv =
        (struct conv_attributes){.stride = {1, 1}, .dilation = {1, 1}};
    int gate = graph_builder_pointwise(builder, OP_TANH, conv, NO_TENSOR);
    int value = graph_builder_pointwise(builder, OP_SWISH, conv, NO_TENSOR);
    graph_builder_operation(builder, OP_MUL, TENSORS(value, gate),
                            TENSORS(add_half(builder, "y", y)));
}

static void build_pooled(struct graph_builder *builder)
{
    struct tensor y = SHAPE(builder, 4, 32, 6, 8);
    int pooled = graph_builder_virtual(builder, y);

    graph_builder_operation(builder, OP_POOL_FORWARD,
                            TENSORS(add_half(builder, "x", SHAPE(builder, 4, 32, 12, 16))),
                            TENSORS(pooled))
        ->conv = (struct conv_attributes){
        .stride = {2, 2}, .dilation = {1, 1}, .pool = POOL_AVERAGE, .window = {2, 2}};
    graph_builder_operation(builder, OP_RELU, TENSORS(pooled), TENSORS(add_half(builder, "y", y)));
}

void graphs_sample(enum sample_graph which, struct graph *graph)
{
    static void (*const drafters[SAMPLE_COUNT])(struct graph_builder *) = {
        build_matmul, build_difference, build_gated, build_pooled};
    struct graph_builder builder = {graph, .channels_last = which != SAMPLE_MATMUL_SCALED_SIGMOID};
    struct words none;
    struct error error;

    *graph = (struct graph){0};
    drafters[which](&builder);
    words_split(&none, "graph", &error);
    graph_builder_finish(&builder, &none, 16);
}
