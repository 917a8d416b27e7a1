#include "proto/graph.h"

#include <string.h>
#include <sys/param.h>

#include "proto/text.h"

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
        return fail(error, STATUS_INVALID, "tensor %c is over the limit of %s", (char)tensor->uid,
                    text_size(MAX_TENSOR_BYTES).text);
    return true;
}

/* True unless each dimension steps over everything that the finer ones reach. */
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
    const struct tensor *output = graph_output(graph);

    for (int i = 0; i < graph->tensor_count; i++)
        if (!tensor_check_size(&graph->tensors[i], error))
            return false;
    if (tensor_elements(output) > 0 && may_overlap(output))
        return fail(error, STATUS_INVALID,
                    "the strides of the output, tensor %c, make its elements overlap",
                    (char)output->uid);
    return true;
}

static bool same_tensor(const struct tensor *a, const struct tensor *b)
{
    size_t bytes = (size_t)a->rank * sizeof a->dims[0];

    return a->uid == b->uid && a->dtype == b->dtype && a->rank == b->rank &&
           a->alignment_bytes == b->alignment_bytes && a->is_virtual == b->is_virtual &&
           memcmp(a->dims, b->dims, bytes) == 0 && memcmp(a->strides, b->strides, bytes) == 0;
}

bool graph_same_tensors(const struct graph *a, const struct graph *b)
{
    for (int i = 0; i < a->tensor_count; i++)
        if (!same_tensor(&a->tensors[i], &b->tensors[i]))
            return false;
    return a->tensor_count == b->tensor_count;
}

int graph_buffer_count(const struct graph *graph)
{
    int count = 0;

    while (count < graph->tensor_count && !graph->tensors[count].is_virtual)
        count++;
    return count;
}

int graph_output_index(const struct graph *graph)
{
    return graph->operations[graph->operation_count - 1].output;
}

const struct tensor *graph_output(const struct graph *graph)
{
    return &graph->tensors[graph_output_index(graph)];
}

bool graph_has_operation(const struct graph *graph, enum operation_kind kind)
{
    for (int i = 0; i < graph->operation_count; i++)
        if (graph->operations[i].kind == kind)
            return true;
    return false;
}

bool graph_has_empty_tensor(const struct graph *graph)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (tensor_elements(&graph->tensors[i]) == 0)
            return true;
    return false;
}

int64_t graph_term_count(const struct graph *graph)
{
    const struct operation *first = &graph->operations[0];
    const struct tensor *left = &graph->tensors[first->inputs[0]];
    const struct tensor *right = &graph->tensors[first->inputs[1]];

    if (graph_has_empty_tensor(graph))
        return 0;
    switch (first->kind) {
    case OP_CONV_FORWARD:
        return tensor_elements(right) / right->dims[0];
    case OP_CONV_BACKWARD_DATA:
        return tensor_elements(right) / graph->tensors[first->output].dims[1];
    case OP_CONV_BACKWARD_FILTER:
        return tensor_elements(right) / right->dims[1];
    case OP_MATMUL:
        return left->dims[2];
    default:
        return 1;
    }
}

double graph_product_count(const struct graph *graph)
{
    return (double)graph_term_count(graph) * (double)tensor_elements(graph_output(graph));
}
