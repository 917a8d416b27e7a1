#include "proto/types/pool.h"

#include <inttypes.h>
#include <string.h>

#include "proto/types/conv.h"
#include "proto/types/fused.h"
#include "proto/types/graph_builder.h"

static const struct spelling modes[] = {
    {"max", POOL_MAX},
    {"average", POOL_AVERAGE},
    {"avg", POOL_AVERAGE},
    {"average_unpadded", POOL_AVERAGE_UNPADDED},
    {"avg_unpadded", POOL_AVERAGE_UNPADDED},
    {0},
};

const struct tensor *pool_input(const struct graph *graph, const struct operation *pool)
{
    return &graph->tensors[pool->kind == OP_POOL_FORWARD ? pool->inputs[0] : pool->outputs[0]];
}

const struct tensor *pool_output(const struct graph *graph, const struct operation *pool)
{
    return &graph->tensors[pool->kind == OP_POOL_FORWARD ? pool->outputs[0] : pool->inputs[0]];
}

int pool_index(const struct operation *pool)
{
    return pool->input_count > 1    ? pool->inputs[1]
           : pool->output_count > 1 ? pool->outputs[1]
                                    : NO_TENSOR;
}

static struct conv_attributes read_window(struct words *words, int spatial)
{
    struct conv_attributes pool = {
        .pool = (enum pool_mode)words_choice(words, "mode", modes, POOL_MAX)};

    words_each(words, "window", 1, MAX_CONV_PARAMETER, spatial, pool.window);
    memcpy(pool.stride, pool.window, sizeof pool.stride);
    conv_read_steps(words, spatial, &pool);
    for (int i = 0; i < spatial; i++)
        if (pool.pad[i] >= pool.window[i] || pool.post_pad[i] >= pool.window[i])
            words_refuse(words,
                         "the padding in spatial dimension %d must be less than the window's "
                         "%" PRId64 ", or a window would hold nothing else",
                         i + 1, pool.window[i]);
    return pool;
}

static bool wants_index(struct words *words, const struct problem_type *type, int spatial,
                        const struct conv_attributes *pool)
{
    bool is_max = pool->pool == POOL_MAX;
    bool wanted = words_flag(words, "index", is_max);
    int64_t elements = 1;

    for (int i = 0; i < spatial; i++)
        elements *= pool->window[i];
    if (wanted && !is_max)
        words_refuse(words, "only mode=max has an index");
    if (!wanted && is_max && type->kind == OP_POOL_BACKWARD)
        words_refuse(words, "the gradient of mode=max is found through the index; drop index=no");
    if (wanted && elements > MAX_INDEXED_WINDOW)
        words_refuse(words, "the window has %" PRId64 " places, and an index tells only %d apart%s",
                     elements, MAX_INDEXED_WINDOW,
                     type->kind == OP_POOL_FORWARD ? "; give index=no" : "");
    return wanted;
}

static bool build(struct words *words, const struct problem_type *type, struct graph *graph)
{
    struct graph_builder builder = {graph, .channels_last = true};
    struct tensor x = graph_builder_read_x(&builder, words, DTYPE_F32);
    bool forward = type->kind == OP_POOL_FORWARD;

    if (!words_ok(words))
        return false;
    struct conv_attributes pool = read_window(words, x.rank - 2);
    bool has_index = wants_index(words, type, x.rank - 2, &pool);
    struct tensor y = x;
    if (words_ok(words))
        conv_infer_output(words, "window", &pool, pool.window, &x, &y);
    if (!words_ok(words) || !tensor_check_size(&y, words->error))
        return false;
    tensor_packed_strides(&y, builder.channels_last, y.strides);

    int large = graph_builder_buffer(&builder, forward ? "x" : "dx", x, x.dtype);
    int small = graph_builder_buffer(&builder, forward ? "y" : "dy", y, x.dtype);
    int index = has_index ? graph_builder_buffer(&builder, "index", y, DTYPE_I8) : NO_TENSOR;
    graph_builder_operation(&builder, type->kind, forward ? TENSORS(large) : TENSORS(small, index),
                            forward ? TENSORS(small, index) : TENSORS(large))
        ->conv = pool;
    return graph_builder_finish(&builder, words, FUSED_ALIGNMENT_CAP);
}

static void describe(const struct graph *graph, struct text *text)
{
    const struct operation *pool = graph_find_operation(graph, OP_POOL_FORWARD);

    if (!pool)
        pool = graph_find_operation(graph, OP_POOL_BACKWARD);
    const struct tensor *x = pool_input(graph, pool);
    graph_builder_write_x(x, text);
    text_add(text, " window=");
    text_add_numbers(text, pool->conv.window, x->rank - 2, 'x');
    conv_write_steps(&pool->conv, x->rank - 2, text);
    text_add(text, " mode=%s", spelling_of(modes, (int)pool->conv.pool));
    if (pool->conv.pool == POOL_MAX && pool_index(pool) == NO_TENSOR)
        words_write_flag(text, "index", false);
    graph_builder_write_format(x, text);
    graph_builder_describe(graph, text);
}

const struct type_syntax pool_syntax = {
    .required = "x window",
    .optional = "pad post_pad stride mode index dtype layout nan align uids dynamic",
    .build = build,
    .describe = describe,
};
