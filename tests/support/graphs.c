#include "tests/support/graphs.h"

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

static struct tensor shaped(struct draft *draft, int rank, const int64_t *dims)
{
    struct tensor tensor = {.rank = rank};

    memcpy(tensor.dims, dims, (size_t)rank * sizeof *dims);
    tensor_packed_strides(&tensor, draft->channels_last, tensor.strides);
    return tensor;
}
#define SHAPE(draft, ...) \
    shaped(draft, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static int add_half(struct draft *draft, const char *name, struct tensor shape)
{
    return draft_buffer(draft, name, shape, DTYPE_F16);
}

static void draft_matmul(struct draft *draft)
{
    struct tensor result = SHAPE(draft, 4, 96, 128);
    struct tensor one = SHAPE(draft, 1, 1, 1);
    int a = add_half(draft, "a", SHAPE(draft, 4, 96, 64));
    int b = add_half(draft, "b", SHAPE(draft, 1, 64, 128));
    int product = draft_virtual(draft, result);

    one.by_value = true;
    draft_operation(draft, OP_MATMUL, TENSORS(a, b), TENSORS(product));
    int scaled =
        draft_pointwise(draft, OP_MUL, product, draft_buffer(draft, "scale", one, DTYPE_F32));
    draft_operation(draft, OP_SIGMOID, TENSORS(scaled), TENSORS(add_half(draft, "y", result)));
}

static void draft_difference(struct draft *draft)
{
    struct tensor x = SHAPE(draft, 4, 32, 10, 12);
    int value = add_half(draft, "x", x);

    value = draft_pointwise(draft, OP_SUB, value, add_half(draft, "x2", x));
    value = draft_pointwise(draft, OP_MAX, value, draft_channels(draft, "low", x, DTYPE_F16));
    value = draft_pointwise(draft, OP_MIN, value, draft_channels(draft, "high", x, DTYPE_F32));
    draft_operation(draft, OP_IDENTITY, TENSORS(value), TENSORS(add_half(draft, "y", x)));
}

static void draft_gated(struct draft *draft)
{
    struct tensor y = SHAPE(draft, 4, 64, 10, 12);
    int x = add_half(draft, "x", SHAPE(draft, 4, 32, 12, 14));
    int w = add_half(draft, "w", SHAPE(draft, 64, 32, 3, 3));
    int conv = draft_virtual(draft, y);

    draft_operation(draft, OP_CONV_FORWARD, TENSORS(x, w), TENSORS(conv))->conv =
        (struct conv_attributes){.stride = {1, 1}, .dilation = {1, 1}};
    int gate = draft_pointwise(draft, OP_TANH, conv, NO_TENSOR);
    int value = draft_pointwise(draft, OP_SWISH, conv, NO_TENSOR);
    draft_operation(draft, OP_MUL, TENSORS(value, gate), TENSORS(add_half(draft, "y", y)));
}

static void draft_pooled(struct draft *draft)
{
    struct tensor y = SHAPE(draft, 4, 32, 6, 8);
    int pooled = draft_virtual(draft, y);

    draft_operation(draft, OP_POOL_FORWARD,
                    TENSORS(add_half(draft, "x", SHAPE(draft, 4, 32, 12, 16))), TENSORS(pooled))
        ->conv = (struct conv_attributes){
        .stride = {2, 2}, .dilation = {1, 1}, .pool = POOL_AVERAGE, .window = {2, 2}};
    draft_operation(draft, OP_RELU, TENSORS(pooled), TENSORS(add_half(draft, "y", y)));
}

void graphs_sample(enum sample_graph which, struct graph *graph)
{
    static void (*const drafters[SAMPLE_COUNT])(struct draft *) = {draft_matmul, draft_difference,
                                                                   draft_gated, draft_pooled};
    struct draft draft = {graph, .channels_last = which != SAMPLE_MATMUL_SCALED_SIGMOID};
    struct words none;
    struct error error;

    *graph = (struct graph){0};
    drafters[which](&draft);
    words_split(&none, "graph", &error);
    draft_finish(&draft, &none, 16);
}
