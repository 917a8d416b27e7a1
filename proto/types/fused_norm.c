/* The batch-norm graphs that hold no convolution. */
#include <inttypes.h>

#include "proto/types/conv.h"
#include "proto/types/fused.h"

#define X_WORDS "dtype layout align uids dynamic"

int fused_scale_bias(struct graph_builder *builder, int x, const char *scale, const char *bias)
{
    struct tensor shape = builder->graph->tensors[x];
    int scaled = graph_builder_pointwise(
        builder, OP_MUL, x, graph_builder_channels(builder, scale, shape, shape.dtype));

    return graph_builder_pointwise(builder, OP_ADD, scaled,
                                   graph_builder_channels(builder, bias, shape, shape.dtype));
}

static void describe_x(const struct graph *graph, struct text *text)
{
    graph_builder_write_x(graph_output(graph), text);
    graph_builder_write_format(graph_output(graph), text);
}

/* ---- bn_finalize ---- */

static int add_scalar(struct graph_builder *builder, const char *name, enum dtype dtype)
{
    struct tensor one = {
        .rank = 4, .dims = {1, 1, 1, 1}, .strides = {1, 1, 1, 1}, .by_value = true};

    return graph_builder_buffer(builder, name, one, dtype);
}

static bool build_finalize(struct words *words, const struct problem_type *type,
                           struct graph *graph)
{
    static const char *const inputs[] = {"sum",  "squared_sum",  "scale",
                                         "bias", "running_mean", "running_variance"};
    static const char *const outputs[] = {"next_mean",     "next_variance",    "saved_mean",
                                          "saved_inv_std", "equivalent_scale", "equivalent_bias"};
    struct graph_builder builder = {graph, .channels_last = true};
    struct tensor shape = {.rank = 4, .dims = {1, words_number(words, "c", 1, MAX_DIMENSION, 1)}};
    enum dtype dtype = words_dtype(words, "dtype", DTYPES_UP_TO_F32, DTYPE_F16);
    struct operation *finalize =
        graph_builder_operation(&builder, type->kind, TENSORS(NO_TENSOR), TENSORS(NO_TENSOR));

    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        finalize->inputs[finalize->input_count++] =
            graph_builder_channels(&builder, inputs[i], shape, DTYPE_F32);
    finalize->inputs[finalize->input_count++] = add_scalar(&builder, "epsilon", DTYPE_F32);
    finalize->inputs[finalize->input_count++] = add_scalar(&builder, "decay", DTYPE_F32);
    finalize->inputs[finalize->input_count++] = add_scalar(&builder, "count", DTYPE_I64);
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        finalize->outputs[finalize->output_count++] = graph_builder_channels(
            &builder, outputs[i], shape, i >= FINALIZE_EQUIVALENT_SCALE ? dtype : DTYPE_F32);
    return graph_builder_finish(&builder, words, FUSED_ALIGNMENT_CAP);
}

static void describe_finalize(const struct graph *graph, struct text *text)
{
    const struct operation *finalize = graph_find_operation(graph, OP_BN_FINALIZE);
    const struct tensor *scale = &graph->tensors[finalize->outputs[FINALIZE_EQUIVALENT_SCALE]];

    text_add(text, " c=%" PRId64 " dtype=%s", scale->dims[1], dtypes[scale->dtype].name);
    graph_builder_describe(graph, text);
}

const struct type_syntax bn_finalize_syntax = {
    .required = "c",
    .optional = "dtype align uids dynamic",
    .build = build_finalize,
    .describe = describe_finalize,
};

/* ---- scale_bias_add_relu ---- */

static bool build_add_relu(struct words *words, const struct problem_type *type,
                           struct graph *graph)
{
    struct graph_builder builder = {graph, .channels_last = true};
    struct tensor x = graph_builder_read_x(&builder, words, DTYPE_F16);

    if (!words_ok(words))
        return false;
    int first = graph_builder_buffer(&builder, "x", x, x.dtype);
    int second = graph_builder_buffer(&builder, "x2", x, x.dtype);
    int y = graph_builder_buffer(&builder, "y", x, x.dtype);
    first = fused_scale_bias(&builder, first, "scale", "bias");
    if (words_flag(words, "dual", false))
        second = fused_scale_bias(&builder, second, "scale2", "bias2");
    int sum = graph_builder_pointwise(&builder, OP_ADD, first, second);
    graph_builder_operation(&builder, type->kind, TENSORS(sum), TENSORS(y));
    return graph_builder_finish(&builder, words, FUSED_ALIGNMENT_CAP);
}

static void describe_add_relu(const struct graph *graph, struct text *text)
{
    describe_x(graph, text);
    words_write_flag(text, "dual", graph_count_operations(graph, OP_MUL) > 1);
    graph_builder_describe(graph, text);
}

const struct type_syntax scale_bias_add_relu_syntax = {
    .required = "x",
    .optional = "dual nan " X_WORDS,
    .build = build_add_relu,
    .describe = describe_add_relu,
};

/* ---- dbn_apply ---- */

/* `names` are those of x, dx, A, B and C. */
static void add_chain(struct graph_builder *builder, int dy, const char *const *names)
{
    struct tensor shape = builder->graph->tensors[dy];
    int x = graph_builder_buffer(builder, names[0], shape, shape.dtype);
    int dx = graph_builder_buffer(builder, names[1], shape, shape.dtype);
    int a_dy = graph_builder_pointwise(builder, OP_MUL, dy,
                                       graph_builder_channels(builder, names[2], shape, DTYPE_F32));
    int b_x = graph_builder_pointwise(builder, OP_MUL, x,
                                      graph_builder_channels(builder, names[3], shape, DTYPE_F32));
    int c = graph_builder_channels(builder, names[4], shape, DTYPE_F32);
    int sum = graph_builder_pointwise(builder, OP_ADD, a_dy, b_x);

    graph_builder_operation(builder, OP_ADD, TENSORS(sum, c), TENSORS(dx));
}

static bool build_apply(struct words *words, const struct problem_type *type, struct graph *graph)
{
    struct graph_builder builder = {graph, .channels_last = true};
    struct tensor x = graph_builder_read_x(&builder, words, DTYPE_F16);

    (void)type;
    if (!words_ok(words))
        return false;
    int dy = graph_builder_buffer(&builder, "dy", x, x.dtype);
    add_chain(&builder, dy, (const char *[]){"x", "dx", "a", "b", "c"});
    if (words_flag(words, "dual", false))
        add_chain(&builder, dy, (const char *[]){"x2", "dx2", "a2", "b2", "c2"});
    return graph_builder_finish(&builder, words, FUSED_ALIGNMENT_CAP);
}

static void describe_apply(const struct graph *graph, struct text *text)
{
    describe_x(graph, text);
    words_write_flag(text, "dual", graph_count_operations(graph, OP_MUL) > 2);
    graph_builder_describe(graph, text);
}

const struct type_syntax dbn_apply_syntax = {
    .required = "x",
    .optional = "dual " X_WORDS,
    .build = build_apply,
    .describe = describe_apply,
};

/* ---- batchnorm_inference ---- */

/* cuDNN has no engine for its own normalization operation in this phase and mode. */
static bool build_inference(struct words *words, const struct problem_type *type,
                            struct graph *graph)
{
    static const struct {
        enum operation_kind kind;
        const char *name;
    } steps[] = {{OP_SUB, "mean"}, {OP_MUL, "inv_std"}, {OP_MUL, "scale"}, {OP_ADD, "bias"}};
    struct graph_builder builder = {.graph = graph};
    struct tensor shape = graph_builder_read_x(&builder, words, DTYPE_F32);

    (void)type;
    if (!words_ok(words))
        return false;
    int value = graph_builder_buffer(&builder, "x", shape, shape.dtype);
    int y = graph_builder_buffer(&builder, "y", shape, shape.dtype);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        value = graph_builder_pointwise(
            &builder, steps[i].kind, value,
            graph_builder_channels(&builder, steps[i].name, shape, DTYPE_F32));
    graph_builder_store(&builder, y);
    return graph_builder_finish(&builder, words, FUSED_ALIGNMENT_CAP);
}

static void describe_inference(const struct graph *graph, struct text *text)
{
    describe_x(graph, text);
    graph_builder_describe(graph, text);
}

const struct type_syntax batchnorm_inference_syntax = {
    .required = "x",
    .optional = X_WORDS,
    .build = build_inference,
    .describe = describe_inference,
};
