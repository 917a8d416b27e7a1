#include "proto/types/fused.h"

#include <inttypes.h>
#include <string.h>

#include "proto/types/conv.h"
#include "proto/types/graph_builder.h"

#define CONV_WORDS "pad post_pad stride dilation groups dtype layout mode align uids nan dynamic"
#define X_WORDS "dtype layout align uids dynamic"
#define NO_ACTIVATION OP_COUNT

static const struct spelling activations[] = {
    {"relu", OP_RELU},         {"none", NO_ACTIVATION}, {"gelu", OP_GELU},
    {"gelu_erf", OP_GELU_ERF}, {"sigmoid", OP_SIGMOID}, {"tanh", OP_TANH},
    {"swish", OP_SWISH},       {"silu", OP_SWISH},      {0},
};

/* Adds two per-channel buffers with those names, and returns x * scale + bias. */
static int add_scale_bias(struct graph_builder *builder, int x, const char *scale, const char *bias)
{
    struct tensor shape = builder->graph->tensors[x];
    int scaled = graph_builder_pointwise(
        builder, OP_MUL, x, graph_builder_channels(builder, scale, shape, shape.dtype));

    return graph_builder_pointwise(builder, OP_ADD, scaled,
                                   graph_builder_channels(builder, bias, shape, shape.dtype));
}

/* Adds the convolution's three buffers to the graph, and returns its operation in `conv`, for
 * add_conv(). */
static bool read_conv(struct graph_builder *builder, struct words *words, enum operation_kind kind,
                      enum dtype dtype, struct operation *conv)
{
    struct graph *graph = builder->graph;

    if (!conv_read(words, kind,
                   (struct conv_defaults){DTYPES_UP_TO_F32, dtype, builder->channels_last}, graph))
        return false;
    conv_canonicalize(graph);
    builder->channels_last = conv_is_channels_last(graph);
    *conv = graph->operations[--graph->operation_count];
    return true;
}

static void add_conv(struct graph_builder *builder, const struct operation *conv)
{
    builder->graph->operations[builder->graph->operation_count++] = *conv;
}

static void describe_conv(const struct graph *graph, enum operation_kind kind, struct text *text)
{
    struct graph plain;

    conv_extract(graph, graph_find_operation(graph, kind), &plain);
    conv_write_shape(&plain, text);
    conv_write_strides(&plain, text);
}

/* ---- conv_bias_activation ---- */

/* The uids are PyTorch's, so that warming from text stores the plan that it asks for. */
static int with_uid(struct graph_builder *builder, int buffer, char uid)
{
    builder->graph->tensors[buffer].uid = (unsigned char)uid;
    return buffer;
}

static bool build_bias_activation(struct words *words, const struct problem_type *type,
                                  struct graph *graph)
{
    struct graph_builder builder = {.graph = graph};
    struct operation conv;
    bool has_bias = words_flag(words, "bias", true);
    bool has_residual = words_flag(words, "residual", words_value(words, "residual_scale"));
    float residual_scale = words_real(words, "residual_scale", 1);
    int activation = words_choice(words, "activation", activations, OP_RELU);

    if (!has_residual && words_value(words, "residual_scale"))
        words_refuse(words, "residual_scale needs a residual; leave out residual=no");
    if (!has_bias && !has_residual && activation == NO_ACTIVATION)
        words_refuse(words, "with no bias, residual or activation, the type is conv_forward");
    if (!read_conv(&builder, words, type->kind, DTYPE_F32, &conv))
        return false;

    struct tensor y = graph->tensors[CONV_Y];
    int bias = has_bias
                   ? with_uid(&builder, graph_builder_channels(&builder, "bias", y, y.dtype), 'b')
                   : 0;
    int value = conv.outputs[0] = graph_builder_virtual(&builder, y);
    add_conv(&builder, &conv);
    if (has_residual) {
        int residual =
            with_uid(&builder, graph_builder_buffer(&builder, "residual", y, y.dtype), 'z');
        value = graph_builder_pointwise(&builder, OP_ADD, value, residual);
        graph_builder_last(&builder)->factors[1] = residual_scale;
    }
    if (has_bias)
        value = graph_builder_pointwise(&builder, OP_ADD, value, bias);
    if (activation != NO_ACTIVATION)
        graph_builder_pointwise(&builder, (enum operation_kind)activation, value, NO_TENSOR);
    graph_builder_set_output(&builder, CONV_Y);
    return graph_builder_finish(&builder, words, CUDNN_ALIGNMENT_CAP);
}

/* Tells a residual from a bias. In a program's own graph tensors have no names, so only the shape
 * tells. */
static bool is_residual(const struct graph *graph, const struct tensor *addend)
{
    return addend->name ? strcmp(addend->name, "residual") == 0
                        : tensor_same_dims(addend, graph_output(graph));
}

static void describe_bias_activation(const struct graph *graph, struct text *text)
{
    const char *activation =
        spelling_of(activations, (int)graph->operations[graph->operation_count - 1].kind);
    const struct operation *add = graph_find_operation(graph, OP_ADD);
    int adds = graph_count_operations(graph, OP_ADD);
    bool has_residual = adds > 1 || (add && is_residual(graph, &graph->tensors[add->inputs[1]]));

    describe_conv(graph, OP_CONV_FORWARD, text);
    words_write_flag(text, "bias", adds > has_residual);
    words_write_flag(text, "residual", has_residual);
    if (has_residual && add->factors[1] != 1)
        words_write_real(text, "residual_scale", add->factors[1]);
    text_add(text, " activation=%s", activation ? activation : "none");
    graph_builder_describe(graph, text);
}

const struct type_syntax conv_bias_activation_syntax = {
    .required = "x k filter",
    .optional = "bias residual residual_scale activation x_strides w_strides y_strides " CONV_WORDS,
    .build = build_bias_activation,
    .describe = describe_bias_activation,
};

/* ---- scale_bias_relu_conv_bnstats and bn_act_wgrad ---- */

static bool add_conv_with_prologue(struct graph_builder *builder, struct words *words,
                                   enum operation_kind kind)
{
    struct operation conv;

    if (!read_conv(builder, words, kind, DTYPE_F16, &conv))
        return false;
    if (words_flag(words, "prologue", true))
        conv.inputs[0] = graph_builder_pointwise(
            builder, OP_RELU, add_scale_bias(builder, CONV_X, "scale", "bias"), NO_TENSOR);
    add_conv(builder, &conv);
    return true;
}

static void describe_with_prologue(const struct graph *graph, enum operation_kind kind,
                                   struct text *text)
{
    describe_conv(graph, kind, text);
    words_write_flag(text, "prologue", graph_has_operation(graph, OP_RELU));
    graph_builder_describe(graph, text);
}

static bool build_bnstats(struct words *words, const struct problem_type *type, struct graph *graph)
{
    struct graph_builder builder = {graph, .channels_last = true};

    if (!add_conv_with_prologue(&builder, words, type->kind))
        return false;
    int sum = graph_builder_channels(&builder, "sum", graph->tensors[CONV_Y], DTYPE_F32);
    int squared_sum =
        graph_builder_channels(&builder, "squared_sum", graph->tensors[CONV_Y], DTYPE_F32);
    graph_builder_operation(&builder, OP_BN_STATS, TENSORS(CONV_Y), TENSORS(sum, squared_sum));
    return graph_builder_finish(&builder, words, FUSED_ALIGNMENT_CAP);
}

static void describe_bnstats(const struct graph *graph, struct text *text)
{
    describe_with_prologue(graph, OP_CONV_FORWARD, text);
}

const struct type_syntax conv_bnstats_syntax = {
    .required = "x k filter",
    .optional = "prologue " CONV_WORDS,
    .build = build_bnstats,
    .describe = describe_bnstats,
};

static bool build_wgrad(struct words *words, const struct problem_type *type, struct graph *graph)
{
    struct graph_builder builder = {graph, .channels_last = true};

    return add_conv_with_prologue(&builder, words, type->kind) &&
           graph_builder_finish(&builder, words, FUSED_ALIGNMENT_CAP);
}

static void describe_wgrad(const struct graph *graph, struct text *text)
{
    describe_with_prologue(graph, OP_CONV_BACKWARD_FILTER, text);
}

const struct type_syntax bn_act_wgrad_syntax = {
    .required = "x k filter",
    .optional = "prologue " CONV_WORDS,
    .build = build_wgrad,
    .describe = describe_wgrad,
};

/* ---- dgrad_drelu_bn_bwd_weight ---- */

enum norm_part {
    NORM_X,
    NORM_MEAN,
    NORM_INV_STD,
    NORM_GAMMA,
    NORM_BETA,
    NORM_DGAMMA,
    NORM_PARTS = NORM_DGAMMA + BACKWARD_C + 1
};

static const char *const norm_names[][NORM_PARTS] = {
    {"x", "mean", "inv_std", "gamma", "beta", "dgamma", "dbeta", "a", "b", "c"},
    {"x2", "mean2", "inv_std2", "gamma2", "beta2", "dgamma2", "dbeta2", "a2", "b2", "c2"},
};

/* Adds a batch norm's buffers, from `first` on, and returns its output. */
static int add_norm(struct graph_builder *builder, const char *const *names, int *first)
{
    struct tensor x = builder->graph->tensors[CONV_X];

    *first = graph_builder_buffer(builder, names[NORM_X], x, x.dtype);
    for (int part = NORM_MEAN; part < NORM_PARTS; part++)
        graph_builder_channels(builder, names[part], x, DTYPE_F32);
    /* cuDNN's pattern has an addition here, not a subtraction. */
    int value = graph_builder_pointwise(builder, OP_ADD, *first, *first + NORM_MEAN);
    graph_builder_last(builder)->factors[1] = -1;
    value = graph_builder_pointwise(builder, OP_MUL, value, *first + NORM_INV_STD);
    value = graph_builder_pointwise(builder, OP_MUL, value, *first + NORM_GAMMA);
    return graph_builder_pointwise(builder, OP_ADD, value, *first + NORM_BETA);
}

static void add_norm_gradients(struct graph_builder *builder, int first)
{
    int out = first + NORM_DGAMMA;

    graph_builder_operation(
        builder, OP_BN_BACKWARD,
        TENSORS(first, CONV_X, first + NORM_MEAN, first + NORM_INV_STD, first + NORM_GAMMA),
        TENSORS(out, out + 1, out + 2, out + 3, out + 4));
}

static bool build_dgrad(struct words *words, const struct problem_type *type, struct graph *graph)
{
    struct graph_builder builder = {graph, .channels_last = true};
    struct operation conv;
    bool has_add = words_flag(words, "add", false);
    bool has_residual = words_flag(words, "residual", false);
    bool dual = words_flag(words, "dual", false);
    int norms[2];

    if (has_residual && dual)
        words_refuse(words, "the ReLU takes a residual or a second batch norm; give residual=yes "
                            "or dual=yes, not both");
    if (!read_conv(&builder, words, type->kind, DTYPE_F16, &conv))
        return false;

    struct tensor x = graph->tensors[CONV_X];
    int gradient = conv.outputs[0] = graph_builder_virtual(&builder, x);
    add_conv(&builder, &conv);
    if (has_add)
        gradient = graph_builder_pointwise(&builder, OP_ADD, gradient,
                                           graph_builder_buffer(&builder, "add", x, x.dtype));
    int mask = add_norm(&builder, norm_names[0], &norms[0]);
    if (has_residual)
        mask = graph_builder_pointwise(&builder, OP_ADD, mask,
                                       graph_builder_buffer(&builder, "residual", x, x.dtype));
    if (dual)
        mask = graph_builder_pointwise(&builder, OP_ADD, mask,
                                       add_norm(&builder, norm_names[1], &norms[1]));
    graph_builder_operation(&builder, OP_RELU_BACKWARD, TENSORS(mask, gradient), TENSORS(CONV_X));
    for (int i = 0; i <= dual; i++)
        add_norm_gradients(&builder, norms[i]);
    return graph_builder_finish(&builder, words, FUSED_ALIGNMENT_CAP);
}

static void describe_dgrad(const struct graph *graph, struct text *text)
{
    const struct operation *conv = graph_find_operation(graph, OP_CONV_BACKWARD_DATA);
    const struct operation *relu = graph_find_operation(graph, OP_RELU_BACKWARD);
    bool has_add = relu && relu->inputs[1] != conv->outputs[0];
    bool dual = graph_count_operations(graph, OP_BN_BACKWARD) > 1;

    describe_conv(graph, OP_CONV_BACKWARD_DATA, text);
    words_write_flag(text, "add", has_add);
    words_write_flag(text, "residual",
                     !dual && graph_count_operations(graph, OP_ADD) > 2 + has_add);
    words_write_flag(text, "dual", dual);
    graph_builder_describe(graph, text);
}

const struct type_syntax dgrad_drelu_syntax = {
    .required = "x k filter",
    .optional = "add residual dual " CONV_WORDS,
    .build = build_dgrad,
    .describe = describe_dgrad,
};

/* ---- The types that hold no convolution ---- */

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
    first = add_scale_bias(&builder, first, "scale", "bias");
    if (words_flag(words, "dual", false))
        second = add_scale_bias(&builder, second, "scale2", "bias2");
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

/* This is built from pointwise operations, since cuDNN has no engine for its own normalization
 * operation in this phase and mode. */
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
    graph_builder_set_output(&builder, y);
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
