#include "daemon/worker/views.h"

#include <math.h>
#include <sys/param.h>

#include "proto/conv.h"

struct number_format format_of(enum dtype dtype)
{
    struct number_format format = {MIN(dtypes[dtype].bytes, (int)sizeof(uint64_t)),
                                   dtypes[dtype].mantissa_bits, .rebias = 1};

    if (format.mantissa_bits == 0)
        return format;
    int exponent_bits = 8 * format.bytes - 1 - format.mantissa_bits;
    format.exponent_mask = ((UINT64_C(1) << exponent_bits) - 1) << format.mantissa_bits;
    /* e4m3 has no infinity, and only one NaN. */
    format.nonfinite_mask = dtype == DTYPE_E4M3 ? 0x7f : format.exponent_mask;
    format.rebias = ldexp(1, 1024 - (1 << (exponent_bits - 1)));
    return format;
}

struct view view_of(const struct tensor *tensor, void *data)
{
    struct view view = {data, format_of(tensor->dtype), .rank = tensor->rank};

    memcpy(view.dims, tensor->dims, sizeof view.dims);
    memcpy(view.strides, tensor->strides, sizeof view.strides);
    return view;
}

struct view view_of_span(const struct tensor *tensor, void *data)
{
    struct number_format format = format_of(tensor->dtype);

    return (struct view){data, format, 1, {tensor_span_bytes(tensor) / format.bytes}, {1}};
}

struct view view_broadcast(const struct tensor *tensor, void *data, const struct tensor *shape)
{
    struct view view = view_of(tensor, data);

    for (int d = 0; d < view.rank; d++) {
        if (view.dims[d] == 1)
            view.strides[d] = 0;
        view.dims[d] = shape->dims[d];
    }
    return view;
}

static struct view lift(const struct tensor *tensor, void *data)
{
    struct view view = view_of(tensor, data);
    int added = CONV_RANK - tensor->rank;

    view.rank = CONV_RANK;
    for (int d = 2; d < CONV_RANK; d++) {
        view.dims[d] = d - added < 2 ? 1 : tensor->dims[d - added];
        view.strides[d] = d - added < 2 ? 0 : tensor->strides[d - added];
    }
    return view;
}

static struct reference reference_of_conv(const struct graph *graph, void *const *buffers)
{
    static const enum reference_kind kinds[] = {
        [OP_CONV_FORWARD] = REFERENCE_FORWARD,
        [OP_CONV_BACKWARD_DATA] = REFERENCE_BACKWARD_DATA,
        [OP_CONV_BACKWARD_FILTER] = REFERENCE_BACKWARD_FILTER,
    };
    const struct conv_attributes *conv = &graph->operations[0].conv;
    int added = CONV_RANK - graph->tensors[CONV_X].rank;
    struct reference reference = {
        .kind = kinds[graph->operations[0].kind],
        .x = lift(&graph->tensors[CONV_X], buffers[CONV_X]),
        .w = lift(&graph->tensors[CONV_W], buffers[CONV_W]),
        .y = lift(&graph->tensors[CONV_Y], buffers[CONV_Y]),
        .flip = conv->flip,
        .group_outputs = graph->tensors[CONV_W].dims[0] / conv_groups(graph),
        .term_count = graph_term_count(graph),
    };

    for (int d = 0; d < MAX_SPATIAL; d++) {
        reference.pad[d] = d < added ? 0 : conv->pad[d - added];
        reference.stride[d] = d < added ? 1 : conv->stride[d - added];
        reference.dilation[d] = d < added ? 1 : conv->dilation[d - added];
    }
    return reference;
}

struct reference reference_of(const struct graph *graph, void *const *buffers)
{
    const struct operation *first = &graph->operations[0];

    if (first->kind != OP_MATMUL)
        return reference_of_conv(graph, buffers);
    return (struct reference){
        .kind = REFERENCE_MATMUL,
        .x = view_of(&graph->tensors[first->inputs[0]], buffers[first->inputs[0]]),
        .w = view_of(&graph->tensors[first->inputs[1]], buffers[first->inputs[1]]),
        .y = view_of(&graph->tensors[first->output], NULL),
        .term_count = graph_term_count(graph),
    };
}

double reference_pointwise(enum operation_kind kind, double value, double other)
{
    switch (kind) {
    case OP_ADD:
        return value + other;
    case OP_RELU:
        return fmax(value, 0);
    case OP_GELU:
        return value / 2 * (1 + tanh(sqrt(2 / M_PI) * (value + 0.044715 * value * value * value)));
    default:
        return value;
    }
}
