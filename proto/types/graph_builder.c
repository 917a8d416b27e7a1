#include "proto/types/graph_builder.h"

#include "proto/types/conv.h"

#define FIRST_VIRTUAL_UID 1000

static const struct spelling nan_modes[] = {{"ignore", false}, {"propagate", true}, {0}};

int graph_builder_buffer(struct graph_builder *builder, const char *name, struct tensor shape,
                         enum dtype dtype)
{
    struct graph *graph = builder->graph;

    shape.name = name;
    shape.uid = graph->tensor_count + 1;
    shape.dtype = dtype;
    shape.is_virtual = false;
    graph->tensors[graph->tensor_count] = shape;
    return graph->tensor_count++;
}

int graph_builder_channels(struct graph_builder *builder, const char *name, struct tensor shape,
                           enum dtype dtype)
{
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d == 1 ? shape.dims[d] : 1;
    tensor_packed_strides(&shape, builder->channels_last, shape.strides);
    return graph_builder_buffer(builder, name, shape, dtype);
}

int graph_builder_virtual(struct graph_builder *builder, struct tensor shape)
{
    int index = MAX_TENSORS - ++builder->virtual_count;

    shape.name = NULL;
    shape.uid = FIRST_VIRTUAL_UID + builder->virtual_count;
    shape.dtype = DTYPE_F32;
    shape.is_virtual = true;
    builder->graph->tensors[index] = shape;
    return index;
}

struct operation *graph_builder_operation(struct graph_builder *builder, enum operation_kind kind,
                                          const int *inputs, const int *outputs)
{
    struct operation *operation = &builder->graph->operations[builder->graph->operation_count++];

    *operation = (struct operation){.kind = kind, .compute = DTYPE_F32};
    while (*inputs != NO_TENSOR)
        operation->inputs[operation->input_count++] = *inputs++;
    while (*outputs != NO_TENSOR)
        operation->outputs[operation->output_count++] = *outputs++;
    if (operation_is_pointwise(kind))
        operation->factors[0] = operation->factors[1] = 1;
    return operation;
}

int graph_builder_pointwise(struct graph_builder *builder, enum operation_kind kind, int first,
                            int second)
{
    int result = graph_builder_virtual(builder, builder->graph->tensors[first]);

    graph_builder_operation(builder, kind, TENSORS(first, second), TENSORS(result));
    return result;
}

struct operation *graph_builder_last(struct graph_builder *builder)
{
    return &builder->graph->operations[builder->graph->operation_count - 1];
}

void graph_builder_set_output(struct graph_builder *builder, int buffer)
{
    graph_builder_last(builder)->outputs[0] = buffer;
    builder->virtual_count--;
}

static bool compares(const struct operation *operation)
{
    return operation->kind == OP_RELU || operation->kind == OP_RELU_BACKWARD ||
           operation_is_pooling(operation->kind);
}

bool graph_builder_finish(struct graph_builder *builder, struct words *words,
                          int64_t alignment_cap_bytes)
{
    struct graph *graph = builder->graph;
    bool propagates_nan = words_choice(words, "nan", nan_modes, true);
    int order[MAX_TENSORS];

    for (int i = 0; i < graph->tensor_count + builder->virtual_count; i++)
        order[i] = i < graph->tensor_count ? i : MAX_TENSORS - 1 - (i - graph->tensor_count);
    graph_reorder(graph, order, graph->tensor_count + builder->virtual_count);
    for (int i = 0; i < graph->operation_count; i++)
        graph->operations[i].propagates_nan = propagates_nan && compares(&graph->operations[i]);
    words_alignment(words, alignment_cap_bytes, graph);
    return words_ok(words);
}

void graph_builder_describe(const struct graph *graph, struct text *text)
{
    bool ignores_nan = false;

    for (int i = 0; i < graph->operation_count; i++)
        ignores_nan |= compares(&graph->operations[i]) && !graph->operations[i].propagates_nan;
    if (ignores_nan)
        text_add(text, " nan=%s", spelling_of(nan_modes, false));
    words_write_alignment(text, graph);
}

struct tensor graph_builder_read_x(struct graph_builder *builder, struct words *words,
                                   enum dtype dtype)
{
    struct tensor x = {.dtype = words_dtype(words, "dtype", DTYPES_UP_TO_F32, dtype)};

    builder->channels_last = words_choice(words, "layout", conv_layouts, builder->channels_last);
    x.rank = words_numbers(words, "x", 0, MAX_DIMENSION, 2 + MAX_SPATIAL, x.dims);
    if (x.rank < 4)
        words_refuse(words, "x=%.80s needs N, C and two or three spatial sizes, as in x=8x64x32x32",
                     words_value(words, "x"));
    if (words_ok(words) && tensor_check_size(&x, words->error))
        tensor_packed_strides(&x, builder->channels_last, x.strides);
    return x;
}

void graph_builder_write_x(const struct tensor *x, struct text *text)
{
    text_add(text, " x=");
    text_add_numbers(text, x->dims, x->rank, 'x');
}

void graph_builder_write_format(const struct tensor *x, struct text *text)
{
    text_add(text, " dtype=%s layout=%s", dtypes[x->dtype].name,
             spelling_of(conv_layouts, tensor_is_packed(x, true)));
}
