#include "proto/types/conv.h"

#include <inttypes.h>
#include <string.h>

const struct spelling conv_layouts[] = {
    {"nchw", false},           {"ncw", false},          {"ncdhw", false},
    {"channels_first", false}, {"nhwc", true},          {"nwc", true},
    {"ndhwc", true},           {"channels_last", true}, {0},
};
static const struct spelling modes[] = {
    {"cross_correlation", false}, {"cross", false}, {"convolution", true}, {"conv", true}, {0},
};
static const char *const stride_words[] = {"x_strides", "w_strides", "y_strides"};

int64_t conv_groups(const struct graph *graph)
{
    int64_t per_group = graph->tensors[CONV_W].dims[1];

    return per_group > 0 ? graph->tensors[CONV_X].dims[1] / per_group : 1;
}

bool conv_is_channels_last(const struct graph *graph)
{
    static const int order[] = {CONV_X, CONV_Y, CONV_W};
    const struct tensor *x = &graph->tensors[CONV_X];
    const struct tensor *y = &graph->tensors[CONV_Y];

    for (size_t i = 0; i < COUNT_OF(order); i++) {
        const struct tensor *tensor = &graph->tensors[order[i]];
        for (int d = 2; d < tensor->rank && tensor->dims[1] > 1; d++)
            if (tensor->dims[d] > 1)
                return tensor->strides[1] < tensor->strides[d];
    }
    /* Here both layouts describe the same memory, but cuDNN still picks engines by the strides. */
    return tensor_is_packed(x, true) && tensor_is_packed(y, true) &&
           !(tensor_is_packed(x, false) && tensor_is_packed(y, false));
}

static int output_role(enum operation_kind kind)
{
    return kind == OP_CONV_FORWARD ? CONV_Y : kind == OP_CONV_BACKWARD_DATA ? CONV_X : CONV_W;
}

void conv_roles(const struct operation *conv, int *tensors)
{
    tensors[conv->kind == OP_CONV_BACKWARD_DATA ? CONV_Y : CONV_X] = conv->inputs[0];
    tensors[conv->kind == OP_CONV_BACKWARD_FILTER ? CONV_Y : CONV_W] = conv->inputs[1];
    tensors[output_role(conv->kind)] = conv->outputs[0];
}

void conv_read_steps(struct words *words, int spatial, struct conv_attributes *conv)
{
    for (int i = 0; i < spatial; i++)
        conv->dilation[i] = 1;
    words_each(words, "pad", 0, MAX_CONV_PARAMETER, spatial, conv->pad);
    memcpy(conv->post_pad, conv->pad, sizeof conv->pad);
    words_each(words, "post_pad", 0, MAX_CONV_PARAMETER, spatial, conv->post_pad);
    words_each(words, "stride", 1, MAX_CONV_PARAMETER, spatial, conv->stride);
}

static void read_attributes(struct words *words, int spatial, struct conv_attributes *conv)
{
    for (int i = 0; i < spatial; i++)
        conv->stride[i] = 1;
    conv_read_steps(words, spatial, conv);
    words_each(words, "dilation", 1, MAX_CONV_PARAMETER, spatial, conv->dilation);
    conv->flip = words_choice(words, "mode", modes, false);
}

static void read_filter(struct words *words, const struct tensor *x, struct tensor *w)
{
    int64_t groups = words_number(words, "groups", 1, MAX_DIMENSION, 1);

    w->dims[0] = words_number(words, "k", 0, MAX_DIMENSION, 0);
    w->dims[1] = x->dims[1] / groups;
    words_each(words, "filter", 1, MAX_DIMENSION, x->rank - 2, &w->dims[2]);
    if (x->dims[1] % groups != 0)
        words_refuse(words, "groups=%" PRId64 " does not divide the %" PRId64 " input channels",
                     groups, x->dims[1]);
    if (w->dims[0] % groups != 0)
        words_refuse(words, "groups=%" PRId64 " does not divide the k=%" PRId64 " output channels",
                     groups, w->dims[0]);
}

void conv_infer_output(struct words *words, const char *what, const struct conv_attributes *conv,
                       const int64_t *taps, const struct tensor *x, struct tensor *y)
{
    for (int i = 0; i < x->rank - 2; i++) {
        int64_t padded = conv->pad[i] + x->dims[i + 2] + conv->post_pad[i];
        int64_t reach = (taps[i] - 1) * conv->dilation[i] + 1;
        if (reach <= padded)
            y->dims[i + 2] = (padded - reach) / conv->stride[i] + 1;
        else if (x->dims[i + 2] > 0)
            words_refuse(words,
                         "the %s spans %" PRId64 " in spatial dimension %d, more than the "
                         "%" PRId64 " of the padded input",
                         what, reach, i + 1, padded);
    }
}

static void read_strides(struct words *words, bool channels_last, struct graph *graph)
{
    for (int i = CONV_X; i <= CONV_Y; i++) {
        struct tensor *tensor = &graph->tensors[i];
        if (!words_ok(words) || !tensor_check_size(tensor, words->error))
            return;
        tensor_packed_strides(tensor, channels_last, tensor->strides);
        int count =
            words_numbers(words, stride_words[i], 1, MAX_TENSOR_BYTES, MAX_RANK, tensor->strides);
        if (count > 0 && count != tensor->rank)
            words_refuse(words, "%s has %d numbers; give %d, in the order of the sizes",
                         stride_words[i], count, tensor->rank);
    }
}

static void insert_first(int64_t *values, int64_t value)
{
    values[1] = values[0];
    values[0] = value;
}

static void lift_to_height_one(struct graph *graph)
{
    struct conv_attributes *conv = &graph->operations[0].conv;
    bool channels_last = conv_is_channels_last(graph);

    for (int i = CONV_X; i <= CONV_Y; i++) {
        struct tensor *tensor = &graph->tensors[i];
        int64_t row[MAX_RANK];
        tensor->rank++;
        insert_first(&tensor->dims[2], 1);
        tensor_packed_strides(tensor, channels_last, row);
        insert_first(&tensor->strides[2], row[2]);
    }
    insert_first(conv->pad, 0);
    insert_first(conv->post_pad, 0);
    insert_first(conv->stride, 1);
    insert_first(conv->dilation, 1);
}

/* A dimension of size 1 is never stepped along, so callers spell its stride in many ways. PyTorch
 * gives it the product of the sizes inside it. */
static void normalize_strides(struct graph *graph)
{
    bool channels_last = conv_is_channels_last(graph);

    for (int i = CONV_X; i <= CONV_Y; i++) {
        struct tensor *tensor = &graph->tensors[i];
        int64_t packed[MAX_RANK];
        tensor_packed_strides(tensor, channels_last, packed);
        for (int d = 0; d < tensor->rank; d++)
            if (tensor->dims[d] <= 1)
                tensor->strides[d] = packed[d];
    }
}

static struct operation new_operation(enum operation_kind kind, enum dtype dtype)
{
    return (struct operation){
        .kind = kind,
        .input_count = 2,
        .inputs = {kind == OP_CONV_BACKWARD_DATA ? CONV_Y : CONV_X,
                   kind == OP_CONV_BACKWARD_FILTER ? CONV_Y : CONV_W},
        .output_count = 1,
        .outputs = {output_role(kind)},
        .compute = dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32,
    };
}

void conv_extract(const struct graph *graph, const struct operation *conv, struct graph *plain)
{
    int roles[3] = {0};

    conv_roles(conv, roles);
    plain->tensor_count = 3;
    plain->operation_count = 1;
    plain->constant_count = 0;
    plain->full_alignment_bytes = CUDNN_ALIGNMENT_CAP;
    plain->dynamic = graph->dynamic;
    plain->captured = NULL;
    for (int i = CONV_X; i <= CONV_Y; i++) {
        plain->tensors[i] = graph->tensors[roles[i]];
        if (plain->tensors[i].is_virtual)
            plain->tensors[i].dtype = graph->tensors[conv->inputs[1]].dtype;
    }
    plain->operations[0] = new_operation(conv->kind, DTYPE_F32);
    plain->operations[0].compute = conv->compute;
    plain->operations[0].conv = conv->conv;
}

bool conv_read(struct words *words, enum operation_kind kind, struct conv_defaults defaults,
               struct graph *graph)
{
    static const char *const names[][3] = {
        [OP_CONV_FORWARD] = {"x", "w", "y"},
        [OP_CONV_BACKWARD_DATA] = {"dx", "w", "dy"},
        [OP_CONV_BACKWARD_FILTER] = {"x", "dw", "dy"},
    };
    struct tensor *x = &graph->tensors[CONV_X];
    struct tensor *w = &graph->tensors[CONV_W];
    struct tensor *y = &graph->tensors[CONV_Y];
    enum dtype dtype = words_dtype(words, "dtype", defaults.allowed_dtypes, defaults.dtype);
    int rank = words_numbers(words, "x", 0, MAX_DIMENSION, 2 + MAX_SPATIAL, x->dims);

    if (rank < 3) {
        words_refuse(words, "x=%.80s needs N, C and one to three spatial sizes, as in x=8x3x32x32",
                     words_value(words, "x"));
        return false;
    }
    graph->tensor_count = 3;
    for (int i = CONV_X; i <= CONV_Y; i++) {
        graph->tensors[i].name = names[kind][i];
        graph->tensors[i].uid = (unsigned char)"xwy"[i];
        graph->tensors[i].dtype = dtype;
        graph->tensors[i].rank = rank;
    }
    graph->operations[graph->operation_count++] = new_operation(kind, dtype);
    read_attributes(words, rank - 2, &graph->operations[0].conv);
    read_filter(words, x, w);
    y->dims[0] = x->dims[0];
    y->dims[1] = w->dims[0];
    if (words_ok(words))
        conv_infer_output(words, "filter", &graph->operations[0].conv, &w->dims[2], x, y);
    read_strides(words, words_choice(words, "layout", conv_layouts, defaults.channels_last), graph);
    return words_ok(words);
}

static bool build(struct words *words, const struct problem_type *type, struct graph *graph)
{
    if (conv_read(words, type->kind, (struct conv_defaults){DTYPES_FLOAT, DTYPE_F32, false}, graph))
        words_alignment(words, CUDNN_ALIGNMENT_CAP, graph);
    return words_ok(words);
}

void conv_canonicalize(struct graph *graph)
{
    if (graph->tensors[CONV_X].rank == 3)
        lift_to_height_one(graph);
    normalize_strides(graph);
}

void conv_write_steps(const struct conv_attributes *conv, int spatial, struct text *text)
{
    words_write_each(text, "pad", conv->pad, spatial, 'x');
    if (memcmp(conv->pad, conv->post_pad, sizeof conv->pad) != 0)
        words_write_each(text, "post_pad", conv->post_pad, spatial, 'x');
    words_write_each(text, "stride", conv->stride, spatial, 'x');
}

void conv_write_shape(const struct graph *graph, struct text *text)
{
    const struct conv_attributes *conv = &graph->operations[0].conv;
    const struct tensor *x = &graph->tensors[CONV_X];
    const struct tensor *w = &graph->tensors[CONV_W];
    bool channels_last = conv_is_channels_last(graph);
    int spatial = x->rank - 2;

    text_add(text, " x=");
    text_add_numbers(text, x->dims, x->rank, 'x');
    text_add(text, " k=%" PRId64 " filter=", w->dims[0]);
    text_add_numbers(text, &w->dims[2], spatial, 'x');
    conv_write_steps(conv, spatial, text);
    words_write_each(text, "dilation", conv->dilation, spatial, 'x');
    text_add(text, " groups=%" PRId64 " dtype=%s layout=%s", conv_groups(graph),
             dtypes[x->dtype].name, spelling_of(conv_layouts, channels_last));
    if (conv->flip)
        text_add(text, " mode=%s", spelling_of(modes, true));
}

void conv_write_strides(const struct graph *graph, struct text *text)
{
    bool channels_last = conv_is_channels_last(graph);

    for (int i = CONV_X; i <= CONV_Y; i++) {
        if (!tensor_is_packed(&graph->tensors[i], channels_last)) {
            text_add(text, " %s=", stride_words[i]);
            text_add_numbers(text, graph->tensors[i].strides, graph->tensors[i].rank, ',');
        }
    }
}

static void describe(const struct graph *graph, struct text *text)
{
    conv_write_shape(graph, text);
    words_write_alignment(text, graph);
    conv_write_strides(graph, text);
}

const struct type_syntax conv_syntax = {
    .required = "x k filter",
    .optional = "pad post_pad stride dilation groups dtype layout mode align x_strides w_strides "
                "y_strides uids dynamic",
    .build = build,
    .canonicalize = conv_canonicalize,
    .describe = describe,
    .fills_empty_sums = true,
};
