#include "proto/cudnn/cudnn_read.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "proto/cudnn/attr_reader.h"
#include "proto/cudnn/captured.h"
#include "proto/cudnn/cudnn_ports.h"
#include "proto/cudnn/graph_validate.h"
#include "proto/types/conv.h"
#include "proto/types/fused.h"
#include "proto/types/graph_builder.h"

#define TENSOR_DTYPES (DTYPES_FLOAT | DTYPE_BIT(DTYPE_I8) | DTYPE_BIT(DTYPE_I64))

static void read_compute(struct attr_reader *reader, int32_t name, struct operation *operation)
{
    attr_reader_require(reader, cudnn_read_dtype(attr_reader_number(reader, name), DTYPES_FLOAT,
                                                 &operation->compute));
}

static bool read_tensor(const struct node *node, struct tensor *tensor)
{
    struct attr_reader reader = {.node = node};
    int64_t alignment = attr_reader_number(&reader, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);

    *tensor = (struct tensor){.alignment_bytes = MIN(alignment, CUDNN_ALIGNMENT_CAP)};
    tensor->uid = attr_reader_number(&reader, CUDNN_ATTR_TENSOR_UNIQUE_ID);
    tensor->rank =
        attr_reader_numbers(&reader, CUDNN_ATTR_TENSOR_DIMENSIONS, MAX_RANK, tensor->dims);
    attr_reader_require(&reader, attr_reader_numbers(&reader, CUDNN_ATTR_TENSOR_STRIDES, MAX_RANK,
                                                     tensor->strides) == tensor->rank);
    tensor->is_virtual = attr_reader_optional(&reader, CUDNN_ATTR_TENSOR_IS_VIRTUAL, false);
    tensor->by_value = attr_reader_optional(&reader, CUDNN_ATTR_TENSOR_IS_BY_VALUE, false);
    attr_reader_expect(&reader, CUDNN_ATTR_TENSOR_VECTOR_COUNT, 1);
    attr_reader_expect(&reader, CUDNN_ATTR_TENSOR_VECTORIZED_DIMENSION, -1);
    attr_reader_expect(&reader, CUDNN_ATTR_TENSOR_REORDERING_MODE, CUDNN_TENSOR_REORDERING_NONE);
    return cudnn_read_dtype(attr_reader_number(&reader, CUDNN_ATTR_TENSOR_DATA_TYPE), TENSOR_DTYPES,
                            &tensor->dtype) &&
           node_type(node) == CAPTURED_TENSOR && attr_reader_took_all(&reader);
}

/* Returns the tensor's index, and adds it to the graph if its uid is new. Returns NO_TENSOR if it
 * cannot be read, or differs from an earlier tensor with that uid. */
static int find_tensor(const struct node *node, struct graph *graph)
{
    struct tensor tensor;

    if (!read_tensor(node, &tensor))
        return NO_TENSOR;
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i].uid == tensor.uid)
            return tensor_same(&graph->tensors[i], &tensor) ? i : NO_TENSOR;
    if (graph->tensor_count == MAX_TENSORS)
        return NO_TENSOR;
    graph->tensors[graph->tensor_count] = tensor;
    return graph->tensor_count++;
}

static int read_ports(struct attr_reader *reader, const cudnnBackendAttributeName_t *names,
                      int capacity, cudnnBackendAttributeName_t optional, int *tensors,
                      struct graph *graph)
{
    int count = 0;

    for (; count < capacity && names[count]; count++) {
        const struct node *node = attr_reader_node(reader, names[count]);
        if (!node && names[count] == optional)
            break;
        tensors[count] = find_tensor(node, graph);
        attr_reader_require(reader, tensors[count] != NO_TENSOR);
    }
    return count;
}

static void read_each(struct attr_reader *reader, int32_t name, int spatial, int64_t *values)
{
    attr_reader_require(reader, attr_reader_numbers(reader, name, MAX_SPATIAL, values) == spatial);
}

static void read_conv(struct attr_reader *reader, int spatial, struct operation *operation)
{
    struct conv_attributes *conv = &operation->conv;

    read_each(reader, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, spatial, conv->pad);
    read_each(reader, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, spatial, conv->post_pad);
    read_each(reader, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, spatial, conv->stride);
    read_each(reader, CUDNN_ATTR_CONVOLUTION_DILATIONS, spatial, conv->dilation);
    attr_reader_expect(reader, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, spatial);
    conv->flip = attr_reader_number(reader, CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION;
    read_compute(reader, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, operation);
}

static void read_pool(struct attr_reader *reader, int spatial, struct operation *operation)
{
    struct conv_attributes *pool = &operation->conv;
    int64_t mode = attr_reader_number(reader, CUDNN_ATTR_RESAMPLE_MODE);

    while (pool->pool < POOL_AVERAGE_UNPADDED && cudnn_pool_modes[pool->pool] != mode)
        pool->pool++;
    attr_reader_require(
        reader,
        cudnn_pool_modes[pool->pool] == mode &&
            attr_reader_optional(reader, CUDNN_ATTR_RESAMPLE_PADDING_MODE, CUDNN_ZERO_PAD) ==
                (pool->pool == POOL_MAX ? CUDNN_NEG_INF_PAD : CUDNN_ZERO_PAD));
    read_each(reader, CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, spatial, pool->pad);
    read_each(reader, CUDNN_ATTR_RESAMPLE_POST_PADDINGS, spatial, pool->post_pad);
    read_each(reader, CUDNN_ATTR_RESAMPLE_STRIDES, spatial, pool->stride);
    read_each(reader, CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, spatial, pool->window);
    for (int i = 0; i < MIN(spatial, MAX_SPATIAL); i++)
        pool->dilation[i] = 1;
    attr_reader_expect(reader, CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, spatial);
    operation->propagates_nan =
        attr_reader_optional(reader, CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION, true);
    read_compute(reader, CUDNN_ATTR_RESAMPLE_COMP_TYPE, operation);
}

static void read_pointwise(struct attr_reader *reader, struct operation *operation)
{
    attr_reader_number(reader, CUDNN_ATTR_POINTWISE_MODE);
    read_compute(reader, CUDNN_ATTR_POINTWISE_MATH_PREC, operation);
    operation->propagates_nan = attr_reader_optional(reader, POINTWISE_NAN_PROPAGATION, false);
    attr_reader_expect_real(reader, CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, 0);
    attr_reader_expect_real(reader, CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, 0);
    attr_reader_require(reader,
                        attr_reader_real(reader, CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, DBL_MAX) >=
                            (operation->compute == DTYPE_F64 ? DBL_MAX : FLT_MAX));
    attr_reader_expect_real(reader, CUDNN_ATTR_POINTWISE_SWISH_BETA, 1);
}

static bool read_settings(const struct node *node, int rank, struct operation *operation)
{
    struct attr_reader reader = {.node = node};

    if (operation_is_conv(operation->kind)) {
        read_conv(&reader, rank - 2, operation);
    } else if (operation_is_pooling(operation->kind)) {
        read_pool(&reader, rank - 2, operation);
    } else if (operation_is_pointwise(operation->kind)) {
        read_pointwise(&reader, operation);
    } else {
        operation->matmul.allow_tf32 = true;
        read_compute(&reader, CUDNN_ATTR_MATMUL_COMP_TYPE, operation);
    }
    return attr_reader_took_all(&reader);
}

/* Only an addition and a multiplication are known to honour factors. */
static void read_factors(struct attr_reader *reader, struct operation *operation)
{
    const cudnnBackendAttributeName_t *names = cudnn_ports[operation->kind].factors;
    bool is_pointwise = operation_is_pointwise(operation->kind);

    for (int i = 0; i < 2 && names[i]; i++) {
        double plain = is_pointwise || i == 0;
        double factor = attr_reader_real(reader, names[i], plain);
        if (is_pointwise && i >= operation->input_count)
            factor = plain;
        if (is_pointwise)
            operation->factors[i] = (float)factor;
        attr_reader_require(reader, factor == plain ||
                                        ((operation->kind == OP_ADD || operation->kind == OP_MUL) &&
                                         isfinite(factor) && operation->factors[i] == factor));
    }
}

static bool is_of_kind(const struct node *node, enum operation_kind kind)
{
    const struct cudnn_ports *ports = &cudnn_ports[kind];
    struct attr_reader reader = {.node = node};

    if (!ports->type || node_type(node) != (int)ports->type)
        return false;
    if (!operation_is_pointwise(kind))
        return true;
    reader = (struct attr_reader){.node = attr_reader_node(&reader, ports->settings)};
    return attr_reader_optional(&reader, CUDNN_ATTR_POINTWISE_MODE, -1) == ports->mode;
}

static bool read_operation(const struct node *node, struct operation *operation,
                           struct graph *graph)
{
    struct attr_reader reader = {.node = node};

    memset(operation, 0, sizeof *operation);
    while (!is_of_kind(node, operation->kind))
        if (++operation->kind == OP_COUNT)
            return false;

    const struct cudnn_ports *ports = &cudnn_ports[operation->kind];
    operation->compute = DTYPE_F32;
    operation->input_count =
        read_ports(&reader, ports->inputs, MAX_INPUTS, ports->optional, operation->inputs, graph);
    operation->output_count = read_ports(&reader, ports->outputs, MAX_OUTPUTS, ports->optional,
                                         operation->outputs, graph);
    read_factors(&reader, operation);
    if (ports->compute)
        read_compute(&reader, ports->compute, operation);
    if (ports->constant.name)
        attr_reader_require(&reader, attr_reader_number(&reader, ports->constant.name) ==
                                         ports->constant.value);
    return !reader.failed &&
           (!ports->settings ||
            read_settings(attr_reader_node(&reader, ports->settings),
                          graph->tensors[operation->inputs[0]].rank, operation)) &&
           attr_reader_took_all(&reader);
}

static bool waits_for_one_after(const struct graph *graph, int operation, int done)
{
    const struct operation *waiting = &graph->operations[operation];

    for (int port = 0; port < waiting->input_count; port++) {
        const struct operation *writer = graph_writer(graph, waiting->inputs[port]);
        if (writer && writer >= &graph->operations[done])
            return true;
    }
    return false;
}

/* Puts the operations, which cuDNN takes in any order, in one in which they can run. Returns false
 * if they form a cycle. */
static bool sort_operations(struct graph *graph)
{
    for (int done = 0; done < graph->operation_count; done++) {
        int next = done;
        while (waits_for_one_after(graph, next, done))
            if (++next == graph->operation_count)
                return false;
        struct operation ready = graph->operations[next];
        memmove(&graph->operations[done + 1], &graph->operations[done],
                (size_t)(next - done) * sizeof ready);
        graph->operations[done] = ready;
    }
    return true;
}

static bool comes_before(const struct tensor *a, const struct tensor *b)
{
    return a->is_virtual != b->is_virtual ? b->is_virtual : a->uid < b->uid;
}

static void sort_tensors(struct graph *graph)
{
    int order[MAX_TENSORS];

    for (int i = 0; i < graph->tensor_count; i++) {
        int index = 0;
        for (int other = 0; other < graph->tensor_count; other++)
            index += comes_before(&graph->tensors[other], &graph->tensors[i]);
        order[index] = i;
    }
    graph_reorder(graph, order, graph->tensor_count);
}

static bool read_operations(const struct attribute *list, struct graph *graph)
{
    if (!list || list->type != CAPTURED_LINK || list->count > MAX_OPERATIONS)
        return false;
    for (; graph->operation_count < list->count; graph->operation_count++)
        if (!read_operation(list->values[graph->operation_count].part,
                            &graph->operations[graph->operation_count], graph))
            return false;
    sort_tensors(graph);
    return sort_operations(graph);
}

bool cudnn_read(const struct node *node, struct graph *graph)
{
    struct attr_reader reader = {.node = node};
    bool dynamic =
        attr_reader_optional(&reader, CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, false);

    *graph = (struct graph){.full_alignment_bytes = FUSED_ALIGNMENT_CAP, .dynamic = dynamic};
    if (read_operations(attr_reader_take(&reader, CUDNN_ATTR_OPERATIONGRAPH_OPS), graph) &&
        attr_reader_took_all(&reader) && graph_is_valid(graph))
        return true;
    *graph = (struct graph){.dynamic = dynamic};
    return false;
}

bool cudnn_read_captured(const json_t *descriptors, struct graph *graph)
{
    struct node *node = captured_to_node(descriptors);
    bool known = cudnn_read(node, graph);

    node_release(node);
    return known;
}
