#include "proto/graph/graph.h"

#include <string.h>
#include <sys/param.h>

#include "proto/base/text.h"

int64_t tensor_elements(const struct tensor *tensor)
{
    int64_t elements = 1;

    for (int i = 0; i < tensor->rank; i++)
        elements *= tensor->dims[i];
    return elements;
}

int64_t tensor_span_bytes(const struct tensor *tensor)
{
    int64_t last = 0;

    if (tensor_elements(tensor) == 0)
        return 0;
    for (int i = 0; i < tensor->rank; i++)
        last += (tensor->dims[i] - 1) * tensor->strides[i];
    return (last + 1) * dtypes[tensor->dtype].bytes;
}

bool tensor_has_gaps(const struct tensor *tensor)
{
    return tensor_span_bytes(tensor) > tensor_elements(tensor) * dtypes[tensor->dtype].bytes;
}

bool tensor_same_dims(const struct tensor *a, const struct tensor *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]) == 0;
}

static const char *name_of(const struct tensor *tensor)
{
    return tensor->name ? tensor->name : "x";
}

void tensor_packed_strides(const struct tensor *tensor, bool channels_last, int64_t *strides)
{
    int64_t inside = 1;

    if (channels_last) {
        strides[1] = 1;
        inside = MAX(tensor->dims[1], 1);
    }
    for (int i = tensor->rank - 1; i >= 0; i--) {
        if (channels_last && i == 1)
            continue;
        strides[i] = inside;
        inside *= MAX(tensor->dims[i], 1);
    }
}

bool tensor_is_packed(const struct tensor *tensor, bool channels_last)
{
    int64_t packed[MAX_RANK];

    tensor_packed_strides(tensor, channels_last, packed);
    return memcmp(packed, tensor->strides, (size_t)tensor->rank * sizeof packed[0]) == 0;
}

bool tensor_check_size(const struct tensor *tensor, struct error *error)
{
    double elements = 1;
    double span = 1;

    for (int i = 0; i < tensor->rank; i++) {
        elements *= (double)MAX(tensor->dims[i], 1);
        span += (double)MAX(tensor->dims[i] - 1, 0) * (double)tensor->strides[i];
    }
    if (MAX(elements, span) * dtypes[tensor->dtype].bytes > (double)MAX_TENSOR_BYTES)
        return fail(error, STATUS_INVALID, "tensor %s is over the limit of %s", name_of(tensor),
                    text_size(MAX_TENSOR_BYTES).text);
    return true;
}

/* Says whether two elements may share an address. They cannot if each dimension's stride steps over
 * everything that the dimensions with smaller strides reach. */
static bool may_overlap(const struct tensor *tensor)
{
    for (int i = 0; i < tensor->rank; i++) {
        int64_t reach = 0;
        for (int j = 0; j < tensor->rank; j++)
            if (j != i && tensor->strides[j] <= tensor->strides[i])
                reach += (tensor->dims[j] - 1) * tensor->strides[j];
        if (tensor->dims[i] > 1 && tensor->strides[i] <= reach)
            return true;
    }
    return false;
}

bool graph_check(const struct graph *graph, struct error *error)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (!tensor_check_size(&graph->tensors[i], error))
            return false;
    for (int i = 0; i < graph->tensor_count; i++) {
        const struct tensor *tensor = &graph->tensors[i];
        if (graph_is_output(graph, i) && tensor_elements(tensor) > 0 && may_overlap(tensor))
            return fail(error, STATUS_INVALID,
                        "the strides of the output, tensor %s, make its elements overlap",
                        name_of(tensor));
    }
    return true;
}

bool tensor_same(const struct tensor *a, const struct tensor *b)
{
    return a->uid == b->uid && a->dtype == b->dtype && tensor_same_dims(a, b) &&
           a->alignment_bytes == b->alignment_bytes && a->is_virtual == b->is_virtual &&
           a->by_value == b->by_value &&
           memcmp(a->strides, b->strides, (size_t)a->rank * sizeof a->strides[0]) == 0;
}

bool graph_same_tensors(const struct graph *a, const struct graph *b)
{
    for (int i = 0; i < a->tensor_count; i++)
        if (!tensor_same(&a->tensors[i], &b->tensors[i]))
            return false;
    return a->tensor_count == b->tensor_count;
}

void graph_reorder(struct graph *graph, const int *order, int count)
{
    struct tensor tensors[MAX_TENSORS];
    int new_indices[MAX_TENSORS] = {0};

    for (int i = 0; i < count; i++) {
        tensors[i] = graph->tensors[order[i]];
        new_indices[order[i]] = i;
    }
    memcpy(graph->tensors, tensors, (size_t)count * sizeof tensors[0]);
    graph->tensor_count = count;
    for (int i = 0; i < graph->operation_count; i++) {
        struct operation *operation = &graph->operations[i];
        for (int port = 0; port < operation->input_count; port++)
            operation->inputs[port] = new_indices[operation->inputs[port]];
        for (int port = 0; port < operation->output_count; port++)
            operation->outputs[port] = new_indices[operation->outputs[port]];
    }
}

int graph_buffer_count(const struct graph *graph)
{
    int count = 0;

    while (count < graph->tensor_count && !graph->tensors[count].is_virtual)
        count++;
    return count;
}

int graph_uid_count(const struct graph *graph)
{
    return graph_buffer_count(graph) + graph->constant_count;
}

int graph_output_index(const struct graph *graph)
{
    return graph->operations[graph->operation_count - 1].outputs[0];
}

const struct tensor *graph_output(const struct graph *graph)
{
    return &graph->tensors[graph_output_index(graph)];
}

const struct operation *graph_writer(const struct graph *graph, int tensor)
{
    for (int i = 0; i < graph->operation_count; i++)
        for (int port = 0; port < graph->operations[i].output_count; port++)
            if (graph->operations[i].outputs[port] == tensor)
                return &graph->operations[i];
    return NULL;
}

bool graph_is_output(const struct graph *graph, int tensor)
{
    return !graph->tensors[tensor].is_virtual && graph_writer(graph, tensor);
}

bool graph_is_input(const struct graph *graph, int tensor)
{
    const struct operation *writer = graph_writer(graph, tensor);

    return !writer || writer->kind == OP_SPARSE_GEMM;
}

int graph_count_readers(const struct graph *graph, int tensor)
{
    int count = 0;

    for (int i = 0; i < graph->operation_count; i++)
        for (int port = 0; port < graph->operations[i].input_count; port++)
            count += graph->operations[i].inputs[port] == tensor;
    return count;
}

bool graph_needs_whole(const struct graph *graph, int tensor)
{
    bool whole[MAX_TENSORS] = {false};

    for (int i = graph->operation_count - 1; i >= 0; i--) {
        const struct operation *operation = &graph->operations[i];
        bool is_whole = !operation_is_elementwise(operation->kind);
        for (int port = 0; port < operation->output_count; port++)
            is_whole |= whole[operation->outputs[port]];
        for (int port = 0; port < operation->input_count; port++) {
            const struct tensor *input = &graph->tensors[operation->inputs[port]];
            whole[operation->inputs[port]] |=
                input->is_virtual &&
                (is_whole || !tensor_same_dims(input, &graph->tensors[operation->outputs[0]]));
        }
    }
    return whole[tensor];
}

const struct operation *graph_find_operation(const struct graph *graph, enum operation_kind kind)
{
    for (int i = 0; i < graph->operation_count; i++)
        if (graph->operations[i].kind == kind)
            return &graph->operations[i];
    return NULL;
}

int graph_count_operations(const struct graph *graph, enum operation_kind kind)
{
    int count = 0;

    for (int i = 0; i < graph->operation_count; i++)
        count += graph->operations[i].kind == kind;
    return count;
}

bool graph_has_operation(const struct graph *graph, enum operation_kind kind)
{
    return graph_find_operation(graph, kind);
}

bool graph_has_empty_tensor(const struct graph *graph)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (tensor_elements(&graph->tensors[i]) == 0)
            return true;
    return false;
}

bool graph_has_empty_outputs(const struct graph *graph)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (tensor_elements(&graph->tensors[i]) > 0 && graph_is_output(graph, i))
            return false;
    return true;
}

int64_t graph_typical_rows(const struct graph *graph)
{
    return graph->tensors[SPARSE_GATHER].dims[0] / 4 * 3 + 5;
}

int64_t graph_term_count(const struct graph *graph, const struct operation *operation)
{
    const struct tensor *left = &graph->tensors[operation->inputs[0]];
    const struct tensor *right = &graph->tensors[operation->inputs[1]];
    int64_t window = 1;

    if (graph_has_empty_tensor(graph))
        return 0;
    switch (operation->kind) {
    case OP_CONV_FORWARD:
        return tensor_elements(right) / right->dims[0];
    case OP_CONV_BACKWARD_DATA:
        return tensor_elements(right) / graph->tensors[operation->outputs[0]].dims[1];
    case OP_CONV_BACKWARD_FILTER:
        return tensor_elements(right) / right->dims[1];
    case OP_MATMUL:
        return left->dims[2];
    case OP_BN_STATS:
    case OP_BN_BACKWARD:
        return tensor_elements(left) / left->dims[1];
    case OP_POOL_FORWARD:
    case OP_POOL_BACKWARD:
        for (int i = 0; i < left->rank - 2; i++)
            window *= operation->conv.window[i];
        return window;
    case OP_SPARSE_GEMM:
        return operation->sparse == SPARSE_TN ? graph_typical_rows(graph) : left->dims[1];
    case OP_ATTENTION_FORWARD:
        return right->dims[2];
    case OP_ATTENTION_BACKWARD:
        return MAX(right->dims[2], left->dims[1] / right->dims[1] * left->dims[2]);
    default:
        return 1;
    }
}

bool graph_multiplies_f32(const struct graph *graph)
{
    for (int i = 0; i < graph->operation_count; i++) {
        const struct operation *operation = &graph->operations[i];
        if (operation_is_product(operation->kind) &&
            graph->tensors[operation->inputs[0]].dtype == DTYPE_F32 &&
            graph->tensors[operation->inputs[1]].dtype == DTYPE_F32)
            return true;
    }
    return graph->operation_count == 0 && graph->tensors[0].dtype == DTYPE_F32;
}

uint64_t graph_buffer_bytes(const struct graph *graph)
{
    uint64_t bytes = 0;

    for (int i = 0; i < graph_buffer_count(graph); i++)
        bytes += (uint64_t)tensor_span_bytes(&graph->tensors[i]);
    return bytes;
}

/* Each score takes part in products over the head sizes of q and v: one of each in the forward
 * pass, and three and two in the gradient. A causal mask spares half of them. */
static double count_attention_products(const struct graph *graph)
{
    const struct operation *operation = &graph->operations[0];
    const int64_t *q = graph->tensors[operation->inputs[0]].dims;
    const int64_t *v = graph->tensors[operation->inputs[2]].dims;
    double scores = (double)q[0] * (double)q[1] * (double)q[2] * (double)v[2];
    int64_t terms = operation->kind == OP_ATTENTION_FORWARD ? q[3] + v[3] : 3 * q[3] + 2 * v[3];

    return scores * (double)terms / (operation->attention.causal ? 2 : 1);
}

double graph_product_count(const struct graph *graph)
{
    double count = 0;

    if (graph->operation_count == 1 && operation_is_attention(graph->operations[0].kind))
        return count_attention_products(graph);
    for (int i = 0; i < graph->operation_count; i++)
        count += (double)graph_term_count(graph, &graph->operations[i]) *
                 (double)tensor_elements(&graph->tensors[graph->operations[i].outputs[0]]);
    return count;
}
