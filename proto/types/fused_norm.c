/* The batch-norm graphs that hold no convolution. */
#include <inttypes.h>

#include "proto/types/conv.h"
#include "proto/types/fused.h"

#define X_WORDS "dtype layout align uids dynamic"

int fused_scale_bias(struct draft *draft, int x, const char *scale, const char *bias)
{
    struct tensor shape = draft->graph->tensors[x];
    int scaled =
        draft_pointwise(draft, OP_MUL, x, draft_channels(draft, scale, shape, shape.dtype));

    return draft_pointwise(draft, OP_ADD, scaled, draft_channels(draft, bias, shape, shape.dtype));
}

static void describe_x(const struct graph *graph, struct text *text)
{
    draft_write_x(graph_output(graph), text);
    draft_write_format(graph_output(graph), text);
}

/* ---- bn_finalize ---- */

static int add_scalar(struct draft *draft, const char *name, enum dtype dtype)
{
    struct tensor one = {
        .rank = 4, .dims = {1, 1, 1, 1}, .strides = {1, 1, 1, 1}, .by_value = true};

    return draft_buffer(draft, name, one, dtype);
}

static bool build_finalize(struct words *words, const struct problem_type *type,
                           struct graph *graph)
{
    static const char *const inputs[] = {"sum",  "squared_sum",  "scale",
                                         "bias", "running_mean", "running_variance"};
    static const char *const outputs[] = {"next_mean",     "next_variance",    "saved_mean",
                                          "saved_inv_std", "equivalent_scale", "equivalent_bias"};
    struct draft draft = {graph, .channels_last = true};
    struct tensor shape = {.rank = 4, .dims = {1, words_number(words, "c", 1, MAX_DIMENSION, 1)}};
    enum dtype dtype = words_dtype(words, "dtype", DTYPES_UP_TO_F32, DTYPE_F16);
    struct operation *finalize =
        draft_operation(&draft, type->kind, TENSORS(NO_TENSOR), TENSORS(NO_TENSOR));

    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        finalize->inputs[finalize->input_count++] =
            draft_channels(&draft, inputs[i], shape, DTYPE_F32);
    finalize->inputs[finalize->input_count++] = add_scalar(&draft, "epsilon", DTYPE_F32);
    finalize->inputs[finalize->input_count++] = add_scalar(&draft, "decay", DTYPE_F32);
    finalize->inputs[finalize->input_count++] = add_scalar(&draft, "count", DTYPE_I64);
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        finalize->outputs[finalize->output_count++] = draft_channels(
            &draft, outputs[i], shape, i >= FINALIZE_EQUIVALENT_SCALE ? dtype : DTYPE_F32);
    return draft_finish(&draft, words, FUSED_ALIGNMENT_CAP);
}

static void describe_finalize(const struct graph *graph, struct text *text)
{
    const struct operation *finalize = graph_find_operation(graph, OP_BN_FINALIZE);
    const struct tensor *scale = &graph->tensors[finalize->outputs[FINALIZE_EQUIVALENT_SCALE]];

    text_add(text, " c=%" PRId64 " dtype=%s", scale->dims[1], dtypes[scale->dtype].name);
    draft_describe(graph, text);
}

const struct builder bn_finalize_builder = {
    .required = "c",
    .optional = "dtype align uids dynamic",
    .build = build_finalize,
    .describe = describe_finalize,
};

/* ---- scale_bias_add_relu ---- */

static bool build_add_relu(struct words *words, const struct problem_type *type,
                           struct graph *graph)
{
    struct draft draft = {graph, .channels_last = true};
    struct tensor x = draft_read_x(&draft, words, DTYPE_F16);

    if (!words_ok(words))
        return false;
    int first = draft_buffer(&draft, "x", x, x.dtype);
    int second = draft_buffer(&draft, "x2", x, x.dtype);
    int y = draft_buffer(&draft, "y", x, x.dtype);
    first = fused_scale_bias(&draft, first, "scale", "bias");
    if (words_flag(words, "dual", false))
        second = fused_scale_bias(&draft, second, "scale2", "bias2");
    int sum = draft_pointwise(&draft, OP_ADD, first, second);
    draft_operation(&draft, type->kind, TENSORS(sum), TENSORS(y));
    return draft_finish(&draft, words, FUSED_ALIGNMENT_CAP);
}

static void describe_add_relu(const struct graph *graph, struct text *text)
{
    describe_x(graph, text);
    words_write_flag(text, "dual", graph_count_operations(graph, OP_MUL) > 1);
    draft_describe(graph, text);
}

const struct builder scale_bias_add_relu_builder = {
    .required = "x",
    .optional = "dual nan " X_WORDS,
    .build = build_add_relu,
    .describe = describe_add_relu,
};

/* ---- dbn_apply ---- */

/* `names` are those of x, dx, A, B and C. */
static void add_chain(struct draft *draft, int dy, const char *const *names)
{
    struct tensor shape = draft->graph->tensors[dy];
    int x = draft_buffer(draft, names[0], shape, shape.dtype);
    int dx = draft_buffer(draft, names[1], shape, shape.dtype);
    int a_dy =
        draft_pointwise(draft, OP_MUL, dy, draft_channels(draft, names[2], shape, DTYPE_F32));
    int b_x = draft_pointwise(draft, OP_MUL, x, draft_channels(draft, names[3], shape, DTYPE_F32));
    int c = draft_channels(draft, names[4], shape, DTYPE_F32);
    int sum = draft_pointwise(draft, OP_ADD, a_dy, b_x);

    draft_operation(draft, OP_ADD, TENSORS(sum, c), TENSORS(dx));
}

static bool build_apply(struct words *words, const struct problem_type *type, struct graph *graph)
{
    struct draft draft = {graph, .channels_last = true};
    struct tensor x = draft_read_x(&draft, words, DTYPE_F16);

    (void)type;
    if (!words_ok(words))
        return false;
    int dy = draft_buffer(&draft, "dy", x, x.dtype);
    add_chain(&draft, dy, (const char *[]){"x", "dx", "a", "b", "c"});
    if (words_flag(words, "dual", false))
        add_chain(&draft, dy, (const char *[]){"x2", "dx2", "a2", "b2", "c2"});
    return draft_finish(&draft, words, FUSED_ALIGNMENT_CAP);
}

static void describe_apply(const struct graph *graph, struct text *text)
{
    describe_x(graph, text);
    words_write_flag(text, "dual", graph_count_operations(graph, OP_MUL) > 2);
    draft_describe(graph, text);
}

const struct builder dbn_apply_builder = {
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
    struct draft draft = {.graph = graph};
    struct tensor shape = draft_read_x(&draft, words, DTYPE_F32);

    (void)type;
    if (!words_ok(words))
        return false;
    int value = draft_buffer(&draft, "x", shape, shape.dtype);
    int y = draft_buffer(&draft, "y", shape, shape.dtype);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        value = draft_pointwise(&draft, steps[i].kind, value,
                                draft_channels(&draft, steps[i].name, shape, DTYPE_F32));
    draft_store(&draft, y);
    return draft_finish(&draft, words, FUSED_ALIGNMENT_CAP);
}

static void describe_inference(const struct graph *graph, struct text *text)
{
    describe_x(graph, text);
    draft_describe(graph, text);
}

const struct builder batchnorm_inference_builder = {
    .required = "x",
    .optional = X_WORDS,
    .build = build_inference,
    .describe = describe_inference,
};
