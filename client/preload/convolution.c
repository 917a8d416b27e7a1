/* Convolutions as the named types, so that they meet what was warmed from text. */
#include <string.h>
#include <sys/param.h>

#include "client/gpu/descriptors.h"
#include "client/preload/capture.h"
#include "proto/captured.h"
#include "proto/conv.h"

#define PORT(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name
#define ONE_AS_FLOAT 0x3f800000
#define ONE_AS_DOUBLE INT64_C(0x3ff0000000000000)

static const struct direction {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t tensors[3], conv, alpha, beta;
} directions[] = {
    [OP_CONV_FORWARD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                         {PORT(FORWARD_X), PORT(FORWARD_W), PORT(FORWARD_Y)},
                         PORT(FORWARD_CONV_DESC),
                         PORT(FORWARD_ALPHA),
                         PORT(FORWARD_BETA)},
    [OP_CONV_BACKWARD_DATA] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                               {PORT(BWD_DATA_DX), PORT(BWD_DATA_W), PORT(BWD_DATA_DY)},
                               PORT(BWD_DATA_CONV_DESC),
                               PORT(BWD_DATA_ALPHA),
                               PORT(BWD_DATA_BETA)},
    [OP_CONV_BACKWARD_FILTER] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                 {PORT(BWD_FILTER_X), PORT(BWD_FILTER_DW), PORT(BWD_FILTER_DY)},
                                 PORT(BWD_FILTER_CONV_DESC),
                                 PORT(BWD_FILTER_ALPHA),
                                 PORT(BWD_FILTER_BETA)},
};

bool capture_dtype(int64_t cudnn_type, enum dtype *dtype)
{
    for (*dtype = DTYPE_F16; *dtype <= DTYPE_F64; ++*dtype)
        if (descriptor_dtype(*dtype) == cudnn_type)
            return true;
    return false;
}

static bool is_within_limits(const struct graph *graph)
{
    const struct tensor *x = &graph->tensors[CONV_X];
    struct error ignored;

    for (int i = CONV_X; i <= CONV_Y; i++)
        if (graph->tensors[i].rank != x->rank || !tensor_check_size(&graph->tensors[i], &ignored))
            return false;
    return x->rank >= 3 && x->rank <= 2 + MAX_SPATIAL;
}

/* The text leaves out what follows from the rest, so it is read back and compared. */
char *capture_named(enum problem_class class, const struct graph *graph)
{
    const struct problem_type *type = problem_types;
    struct problem_text line;
    struct problem again;
    struct error ignored;

    if (!is_within_limits(graph))
        return NULL;
    while (type->class != CLASS_GRAPH || type->kind != graph->operations[0].kind)
        type++;
    problem_format_exact(type, graph, &line);
    if (!problem_parse(line.text, &again, &ignored) || !graph_same_tensors(&again.exact, graph) ||
        again.exact.operations[0].compute != graph->operations[0].compute)
        return NULL;
    if (class == CLASS_GRAPH)
        return strdup(line.text);
    for (again.type = problem_types; again.type->class != class || again.type->kind != type->kind;)
        again.type++;
    problem_format(&again, &line);
    return strdup(line.text);
}

/* Reads a shadow's attributes, and knows whether that was all of them. */
struct reader {
    const struct node *node;
    size_t read_count;
    bool failed;
};

static const struct attribute *take(struct reader *reader, cudnnBackendAttributeName_t name)
{
    const struct attribute *attribute = node_find(reader->node, name);

    reader->read_count += attribute != NULL;
    return attribute;
}

static int take_numbers(struct reader *reader, cudnnBackendAttributeName_t name, int capacity,
                        int64_t *values)
{
    const struct attribute *attribute = take(reader, name);

    if (!attribute || attribute->count > capacity) {
        reader->failed = true;
        return 0;
    }
    for (int i = 0; i < attribute->count; i++)
        values[i] = attribute->values[i].number;
    return (int)attribute->count;
}

static int64_t take_number(struct reader *reader, cudnnBackendAttributeName_t name)
{
    int64_t value = 0;

    take_numbers(reader, name, 1, &value);
    return value;
}

static void take_default(struct reader *reader, cudnnBackendAttributeName_t name, int64_t value)
{
    const struct attribute *attribute = take(reader, name);

    reader->failed |= attribute && attribute->values[0].number != value;
}

static const struct node *take_node(struct reader *reader, cudnnBackendAttributeName_t name)
{
    const struct attribute *attribute = take(reader, name);

    return attribute && attribute->type == CAPTURED_LINK && attribute->count == 1
               ? attribute->values[0].part
               : NULL;
}

static bool took_all(const struct reader *reader)
{
    size_t count = 0;

    for (const struct attribute *each = NULL; (each = node_next(reader->node, each));)
        count++;
    return reader->node && !reader->failed && reader->read_count == count;
}

static bool read_tensor(const struct node *node, struct tensor *tensor)
{
    struct reader reader = {.node = node};
    int64_t alignment = take_number(&reader, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);

    tensor->alignment_bytes = MIN(alignment, CUDNN_ALIGNMENT_CAP);
    tensor->uid = take_number(&reader, CUDNN_ATTR_TENSOR_UNIQUE_ID);
    tensor->rank = take_numbers(&reader, CUDNN_ATTR_TENSOR_DIMENSIONS, MAX_RANK, tensor->dims);
    take_numbers(&reader, CUDNN_ATTR_TENSOR_STRIDES, MAX_RANK, tensor->strides);
    take_default(&reader, CUDNN_ATTR_TENSOR_IS_VIRTUAL, false);
    take_default(&reader, CUDNN_ATTR_TENSOR_IS_BY_VALUE, false);
    take_default(&reader, CUDNN_ATTR_TENSOR_VECTOR_COUNT, 1);
    take_default(&reader, CUDNN_ATTR_TENSOR_VECTORIZED_DIMENSION, -1);
    take_default(&reader, CUDNN_ATTR_TENSOR_REORDERING_MODE, CUDNN_TENSOR_REORDERING_NONE);
    return capture_dtype(take_number(&reader, CUDNN_ATTR_TENSOR_DATA_TYPE), &tensor->dtype) &&
           took_all(&reader);
}

static bool read_settings(const struct node *node, int spatial, struct operation *operation)
{
    struct conv_attributes *conv = &operation->conv;
    struct reader reader = {.node = node};

    take_numbers(&reader, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, MAX_SPATIAL, conv->pad);
    take_numbers(&reader, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, MAX_SPATIAL, conv->post_pad);
    take_numbers(&reader, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, MAX_SPATIAL, conv->stride);
    take_numbers(&reader, CUDNN_ATTR_CONVOLUTION_DILATIONS, MAX_SPATIAL, conv->dilation);
    take_default(&reader, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, spatial);
    conv->flip = take_number(&reader, CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
    return capture_dtype(take_number(&reader, CUDNN_ATTR_CONVOLUTION_COMP_TYPE),
                         &operation->compute) &&
           took_all(&reader);
}

static bool read_operation(const struct node *node, const struct direction *direction,
                           struct graph *graph)
{
    struct reader reader = {.node = node};
    const struct attribute *alpha = node_find(node, direction->alpha);
    bool is_double = alpha && alpha->type == CUDNN_TYPE_DOUBLE;

    for (int i = CONV_X; i <= CONV_Y; i++)
        if (!read_tensor(take_node(&reader, direction->tensors[i]), &graph->tensors[i]))
            return false;
    take_default(&reader, direction->alpha, is_double ? ONE_AS_DOUBLE : ONE_AS_FLOAT);
    take_default(&reader, direction->beta, 0);
    return read_settings(take_node(&reader, direction->conv), graph->tensors[CONV_X].rank - 2,
                         &graph->operations[0]) &&
           took_all(&reader);
}

char *capture_convolution(const struct node *node)
{
    struct graph graph = {.tensor_count = 3, .operation_count = 1};
    struct reader reader = {.node = node};
    const struct node *operation = take_node(&reader, CUDNN_ATTR_OPERATIONGRAPH_OPS);

    take_default(&reader, CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, false);
    for (size_t kind = 0; took_all(&reader) && kind < COUNT_OF(directions); kind++) {
        graph.operations[0].kind = (enum operation_kind)kind;
        if (node_type(operation) == (int)directions[kind].type &&
            read_operation(operation, &directions[kind], &graph))
            return capture_named(CLASS_GRAPH, &graph);
    }
    return NULL;
}
