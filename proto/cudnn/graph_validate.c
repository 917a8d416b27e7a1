#include "proto/cudnn/graph_validate.h"

#include <sys/param.h>

#include "proto/types/conv.h"
#include "proto/types/graph_builder.h"
#include "proto/types/pool.h"

static const struct tensor *input(const struct graph *graph, const struct operation *op, int port)
{
    return &graph->tensors[op->inputs[port]];
}

static const struct tensor *output(const struct graph *graph, const struct operation *op, int port)
{
    return &graph->tensors[op->outputs[port]];
}

static bool is_valid_tensor(const struct tensor *tensor)
{
    struct error ignored;

    for (int d = 0; d < tensor->rank; d++)
        if (tensor->dims[d] < 1 || tensor->dims[d] > MAX_DIMENSION || tensor->strides[d] < 0 ||
            tensor->strides[d] > MAX_TENSOR_BYTES)
            return false;
    return tensor->rank >= 2 && tensor_check_size(tensor, &ignored) &&
           (!tensor->by_value || (!tensor->is_virtual && tensor_elements(tensor) == 1)) &&
           (tensor->is_virtual || (tensor->alignment_bytes >= dtypes[tensor->dtype].bytes &&
                                   powerof2(tensor->alignment_bytes)));
}

static bool broadcasts_to(const struct tensor *tensor, const struct tensor *shape)
{
    for (int d = 0; d < shape->rank; d++)
        if (tensor->dims[d] != 1 && tensor->dims[d] != shape->dims[d])
            return false;
    return true;
}

static bool is_per_channel(const struct tensor *tensor, const struct tensor *shape)
{
    return tensor->dims[1] == shape->dims[1] && tensor_elements(tensor) == shape->dims[1];
}

static bool is_within(int64_t value, int64_t least)
{
    return value >= least && value <= MAX_CONV_PARAMETER;
}

static bool windows_fit(const struct conv_attributes *conv, const int64_t *taps,
                        const struct tensor *x, const struct tensor *y)
{
    for (int i = 0; i < x->rank - 2; i++) {
        if (!is_within(conv->pad[i], 0) || !is_within(conv->post_pad[i], 0) ||
            !is_within(conv->stride[i], 1) || !is_within(conv->dilation[i], 1) ||
            !is_within(taps[i], 1))
            return false;
        int64_t room = conv->pad[i] + x->dims[i + 2] + conv->post_pad[i] -
                       ((taps[i] - 1) * conv->dilation[i] + 1);
        if (room < 0 || y->dims[i + 2] != room / conv->stride[i] + 1)
            return false;
    }
    return x->rank > 2 && x->dims[0] == y->dims[0];
}

static bool is_valid_conv(const struct graph *graph, const struct operation *op)
{
    int roles[3];

    conv_roles(op, roles);
    const struct tensor *x = &graph->tensors[roles[CONV_X]];
    const struct tensor *w = &graph->tensors[roles[CONV_W]];
    const struct tensor *y = &graph->tensors[roles[CONV_Y]];
    return windows_fit(&op->conv, &w->dims[2], x, y) && y->dims[1] == w->dims[0] &&
           x->dims[1] % w->dims[1] == 0 && w->dims[0] % (x->dims[1] / w->dims[1]) == 0;
}

static bool is_valid_matmul(const struct tensor *a, const struct tensor *b, const struct tensor *c)
{
    return c->rank == 3 && a->dims[1] == c->dims[1] && a->dims[2] == b->dims[1] &&
           b->dims[2] == c->dims[2] && (a->dims[0] == 1 || a->dims[0] == c->dims[0]) &&
           (b->dims[0] == 1 || b->dims[0] == c->dims[0]);
}

static bool is_valid_pool(const struct graph *graph, const struct operation *op)
{
    const struct tensor *x = pool_input(graph, op);
    const struct tensor *y = pool_output(graph, op);
    int index = pool_index(op);

    for (int i = 0; i < x->rank - 2; i++)
        if (MAX(op->conv.pad[i], op->conv.post_pad[i]) >= op->conv.window[i])
            return false;
    if (!windows_fit(&op->conv, op->conv.window, x, y) || x->dims[1] != y->dims[1])
        return false;
    if (index == NO_TENSOR)
        return op->kind == OP_POOL_FORWARD || op->conv.pool != POOL_MAX;
    /* Which of two nearly equal values is larger depends on how they were rounded. */
    return op->conv.pool == POOL_MAX && tensor_same_dims(&graph->tensors[index], y) &&
           !graph->tensors[index].is_virtual && !input(graph, op, 0)->is_virtual &&
           graph_term_count(graph, op) <= MAX_INDEXED_WINDOW;
}

static bool is_valid_reduction(const struct graph *graph, const struct operation *op)
{
    const struct tensor *x = input(graph, op, 0);
    bool valid = x->rank <= 2 + MAX_SPATIAL;

    for (int port = 1; port < op->input_count; port++)
        valid = valid && (port == BACKWARD_DY ? tensor_same_dims
                                              : is_per_channel)(input(graph, op, port), x);
    for (int port = 0; port < op->output_count; port++)
        valid = valid && is_per_channel(output(graph, op, port), x);
    return valid;
}

static bool is_valid_elementwise(const struct graph *graph, const struct operation *op)
{
    bool valid = true;

    for (int port = 0; port < op->input_count; port++)
        valid = valid && broadcasts_to(input(graph, op, port), output(graph, op, 0));
    for (int port = 1; port < op->output_count; port++)
        valid = valid && tensor_same_dims(output(graph, op, port), output(graph, op, 0));
    /* The test data must make the variance positive, so nothing else may write or read these. */
    for (int port = 0; op->kind == OP_BN_FINALIZE && port < op->input_count; port++)
        valid = valid && graph_is_input(graph, op->inputs[port]) &&
                graph_count_readers(graph, op->inputs[port]) == 1;
    /* For an input near zero, either branch of a ReLU's gradient is right. Verification can allow
     * for that only element by element in an output. */
    return valid && (op->kind != OP_RELU_BACKWARD || !input(graph, op, 0)->is_virtual ||
                     !graph_needs_whole(graph, op->outputs[0]));
}

static enum dtype integer_type_of(const struct operation *op, int tensor)
{
    if (operation_is_pooling(op->kind) && tensor == pool_index(op))
        return DTYPE_I8;
    return op->kind == OP_BN_FINALIZE && tensor == op->inputs[FINALIZE_COUNT] ? DTYPE_I64
                                                                              : DTYPE_COUNT;
}

static bool has_valid_ports(const struct graph *graph, const struct operation *op)
{
    for (int port = 0; port < op->input_count + op->output_count; port++) {
        bool is_output = port >= op->input_count;
        int index = is_output ? op->outputs[port - op->input_count] : op->inputs[port];
        const struct tensor *tensor = &graph->tensors[index];
        enum dtype integer = integer_type_of(op, index);
        if (tensor->rank != output(graph, op, 0)->rank ||
            (integer == DTYPE_COUNT ? !dtypes[tensor->dtype].mantissa_bits
                                    : tensor->dtype != integer) ||
            (is_output ? graph_writer(graph, index) != op || tensor->by_value
                       : tensor->is_virtual && !graph_writer(graph, index)))
            return false;
    }
    return true;
}

static bool is_valid_operation(const struct graph *graph, const struct operation *op)
{
    if (operation_is_conv(op->kind))
        return is_valid_conv(graph, op);
    if (op->kind == OP_MATMUL)
        return is_valid_matmul(input(graph, op, 0), input(graph, op, 1), output(graph, op, 0));
    if (operation_is_pooling(op->kind))
        return is_valid_pool(graph, op);
    return (operation_is_elementwise(op->kind) ? is_valid_elementwise : is_valid_reduction)(graph,
                                                                                            op);
}

bool graph_is_valid(const struct graph *graph)
{
    struct error ignored;

    for (int i = 0; i < graph->tensor_count; i++)
        if (!is_valid_tensor(&graph->tensors[i]))
            return false;
    for (int i = 0; i < graph->operation_count; i++)
        if (!has_valid_ports(graph, &graph->operations[i]) ||
            !is_valid_operation(graph, &graph->operations[i]))
            return false;
    return graph->operation_count > 0 && !graph_output(graph)->is_virtual &&
           graph_check(graph, &ignored);
}
