#include "proto/graph_json.h"

#include <jansson.h>

static const char *const kind_names[] = {
    [OP_CONV_FORWARD] = "conv_forward",
    [OP_CONV_BACKWARD_DATA] = "conv_backward_data",
    [OP_CONV_BACKWARD_FILTER] = "conv_backward_filter",
    [OP_MATMUL] = "matmul",
    [OP_ADD] = "add",
    [OP_RELU] = "relu",
    [OP_GELU] = "gelu_tanh",
    [OP_PERMUTE] = "permute",
};

static json_t *numbers(const int64_t *values, int count)
{
    json_t *array = json_array();

    for (int i = 0; i < count; i++)
        json_array_append_new(array, json_integer(values[i]));
    return array;
}

static json_t *tensor_json(const struct tensor *tensor)
{
    return json_pack("{sI ss so so sI sb}", "uid", (json_int_t)tensor->uid, "dtype",
                     dtypes[tensor->dtype].name, "dims", numbers(tensor->dims, tensor->rank),
                     "strides", numbers(tensor->strides, tensor->rank), "align",
                     (json_int_t)tensor->alignment_bytes, "virtual", tensor->is_virtual);
}

static json_t *attributes_json(const struct operation *operation, int rank)
{
    const struct conv_attributes *conv = &operation->conv;
    const struct matmul_attributes *matmul = &operation->matmul;

    switch (operation->kind) {
    case OP_CONV_FORWARD:
    case OP_CONV_BACKWARD_DATA:
    case OP_CONV_BACKWARD_FILTER:
        return json_pack("{so so so so sb}", "pad", numbers(conv->pad, rank - 2), "post_pad",
                         numbers(conv->post_pad, rank - 2), "stride",
                         numbers(conv->stride, rank - 2), "dilation",
                         numbers(conv->dilation, rank - 2), "flip", conv->flip);
    case OP_MATMUL:
        return json_pack("{sb sb sb}", "transpose_a", matmul->transpose_a, "transpose_b",
                         matmul->transpose_b, "allow_tf32", matmul->allow_tf32);
    case OP_PERMUTE:
        return json_pack("{so}", "perm", numbers(operation->permutation, rank));
    default:
        return json_object();
    }
}

static json_t *operation_json(const struct graph *graph, const struct operation *operation)
{
    const struct tensor *output = &graph->tensors[operation->output];
    int64_t inputs[COUNT_OF(operation->inputs)];

    for (int i = 0; i < operation->input_count; i++)
        inputs[i] = graph->tensors[operation->inputs[i]].uid;
    return json_pack("{ss so sI ss so}", "kind", kind_names[operation->kind], "inputs",
                     numbers(inputs, operation->input_count), "output", (json_int_t)output->uid,
                     "compute", dtypes[operation->compute].name, "attributes",
                     attributes_json(operation, output->rank));
}

char *graph_to_json(const struct graph *graph)
{
    json_t *tensors = json_array();
    json_t *operations = json_array();

    for (int i = 0; i < graph->tensor_count; i++)
        json_array_append_new(tensors, tensor_json(&graph->tensors[i]));
    for (int i = 0; i < graph->operation_count; i++)
        json_array_append_new(operations, operation_json(graph, &graph->operations[i]));
    json_t *root = json_pack("{so so}", "tensors", tensors, "operations", operations);
    char *line = json_dumps(root, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(root);
    return line;
}
