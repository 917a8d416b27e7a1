#include "client/formats/frontend_graph.h"

#include <float.h>
#include <strings.h>

#include "client/formats/frontend_check.h"
#include "client/formats/frontend_tensors.h"
#include "proto/base/memory.h"
#include "proto/cudnn/captured.h"
#include "proto/cudnn/cudnn_ports.h"
#include "proto/problem/capture.h"
#include "proto/problem/key.h"
#include "proto/types/words.h"

#define DEFAULT_ALIGNMENT 16

/* cuDNN's numbers for the names in the JSON. */
/* clang-format off */
#define DATA(name) {#name, CUDNN_DATA_##name}
static const struct spelling data_types[] = {
    DATA(FLOAT), DATA(DOUBLE), DATA(HALF), DATA(BFLOAT16), DATA(INT8), DATA(UINT8), DATA(INT32),
    DATA(INT64), DATA(BOOLEAN), DATA(FP8_E4M3), DATA(FP8_E5M2), DATA(FAST_FLOAT_FOR_FP8), {0},
};

#define PLAIN(name) {#name, CUDNN_##name}
static const struct spelling conv_modes[] = {PLAIN(CROSS_CORRELATION), PLAIN(CONVOLUTION), {0}};
static const struct spelling padding_modes[] = {
    PLAIN(ZERO_PAD), PLAIN(NEG_INF_PAD), PLAIN(EDGE_VAL_PAD), {0},
};

#define MODE(name) {#name, CUDNN_POINTWISE_##name}
#define ACTIVATION(name) MODE(name##_FWD), MODE(name##_BWD)
static const struct spelling pointwise_modes[] = {
    MODE(ADD), MODE(ADD_SQUARE), MODE(SUB), MODE(MUL), MODE(DIV), MODE(MOD), MODE(POW), MODE(MIN),
    MODE(MAX), MODE(ABS), MODE(NEG), MODE(CEIL), MODE(FLOOR), MODE(SQRT), MODE(RSQRT),
    MODE(RECIPROCAL), MODE(EXP), MODE(LOG), MODE(ERF), MODE(SIN), MODE(COS), MODE(TAN),
    MODE(IDENTITY), MODE(GEN_INDEX), MODE(BINARY_SELECT), MODE(CMP_EQ), MODE(CMP_NEQ), MODE(CMP_GT),
    MODE(CMP_GE), MODE(CMP_LT), MODE(CMP_LE), MODE(LOGICAL_AND), MODE(LOGICAL_OR),
    MODE(LOGICAL_NOT), ACTIVATION(RELU), ACTIVATION(TANH), ACTIVATION(SIGMOID), ACTIVATION(ELU),
    ACTIVATION(GELU), ACTIVATION(GELU_APPROX_TANH), ACTIVATION(SOFTPLUS), ACTIVATION(SWISH), {0},
};

#define RESAMPLE(name) {#name, CUDNN_RESAMPLE_##name}
static const struct spelling resample_modes[] = {
    RESAMPLE(MAXPOOL), RESAMPLE(AVGPOOL_INCLUDE_PADDING), RESAMPLE(AVGPOOL_EXCLUDE_PADDING),
    RESAMPLE(BILINEAR), RESAMPLE(NEAREST), {0},
};
/* clang-format on */

/* Only the first error is recorded, and whatever is built after it is thrown away. */
struct converter {
    json_t *graph;
    json_t *node;
    struct error *error;
};

#define refuse(c, ...)                                                                        \
    ((c)->error->status == STATUS_OK ? error_set((c)->error, STATUS_UNSUPPORTED, __VA_ARGS__) \
                                     : (void)0)

static void set_all(struct node **node, int name, int type, int count,
                    const union node_value *values)
{
    if (!node_set(node, name, type, count, values))
        must(NULL);
}

static void set(struct node **node, int name, int type, int64_t number)
{
    set_all(node, name, type, 1, &(union node_value){number});
}

static void set_real(struct node **node, int name, bool is_double, double wide)
{
    union {
        double wide;
        float narrow;
        int64_t wide_bits;
        int32_t narrow_bits;
    } real = {wide};

    if (!is_double)
        real.narrow = (float)wide;
    set(node, name, is_double ? CAPTURED_DOUBLE : CAPTURED_FLOAT,
        is_double ? real.wide_bits : real.narrow_bits);
}

/* Links the node to `part`, and releases the caller's reference to it. */
static void set_part(struct node **node, int name, struct node *part)
{
    set_all(node, name, CAPTURED_LINK, 1, &(union node_value){.part = part});
    node_release(part);
}

/* Sets the attribute to the object's array `key`, and returns how many numbers that has. */
static int set_numbers(struct converter *c, struct node **node, int name, int type,
                       const json_t *object, const char *key)
{
    union node_value values[2 * MAX_RANK];
    int64_t numbers[MAX_RANK];
    int count = frontend_tensors_numbers(object, key, MAX_TENSOR_BYTES, numbers);
    const char *owner = json_string_value(json_object_get(object, "name"));
    int used = 0;

    if (count == 0)
        refuse(c, "'%.80s' has no valid \"%s\"", owner ? owner : "", key);
    for (int i = 0; i < count; i++) {
        values[used++].number = numbers[i];
        if (type == CAPTURED_FRACTION)
            values[used++].number = 1;
    }
    set_all(node, name, type, used, values);
    return count;
}

static int choice_of(struct converter *c, const json_t *object, const char *key,
                     const struct spelling *choices)
{
    const char *name = json_string_value(json_object_get(object, key));
    const struct spelling *choice = name ? spelling_find(choices, name) : NULL;

    if (choice)
        return choice->value;
    refuse(c, "the graph has a \"%s\" of %.80s, which is not known", key, name ? name : "null");
    return 0;
}

/* The frontend writes a float as the hexadecimal digits of its bits. */
static double real_of(const json_t *object, const char *key, double fallback)
{
    const json_t *value = json_object_get(object, key);
    union {
        uint32_t bits;
        float real;
    } hex = {json_is_string(value) ? (uint32_t)strtoul(json_string_value(value), NULL, 16) : 0};

    return json_is_string(value)   ? hex.real
           : json_is_number(value) ? json_number_value(value)
                                   : fallback;
}

static int compute_type(struct converter *c)
{
    const char *key = "compute_data_type";
    bool has_own = json_is_string(json_object_get(c->node, key));

    return choice_of(c, has_own ? c->node : json_object_get(c->graph, "context"), key, data_types);
}

static struct node *make_tensor(struct converter *c, const json_t *tensor)
{
    const json_t *alignment = json_object_get(tensor, "alignment");
    struct node *node = node_new(CAPTURED_TENSOR);

    set(&node, CAPTURED_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
        choice_of(c, tensor, "data_type", data_types));
    set_numbers(c, &node, CAPTURED_DIMENSIONS, CUDNN_TYPE_INT64, tensor, "dim");
    set_numbers(c, &node, CAPTURED_STRIDES, CUDNN_TYPE_INT64, tensor, "stride");
    set(&node, CAPTURED_UID, CUDNN_TYPE_INT64, json_integer_value(json_object_get(tensor, "uid")));
    set(&node, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64,
        alignment ? json_integer_value(alignment) : DEFAULT_ALIGNMENT);
    if (json_is_true(json_object_get(tensor, "is_virtual")))
        set(&node, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true);
    if (json_is_true(json_object_get(tensor, "is_pass_by_value")))
        set(&node, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true);
    return node;
}

static struct node *make_conv(struct converter *c)
{
    struct node *node = node_new(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    int type = CUDNN_TYPE_INT64;

    set(&node, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, compute_type(c));
    set(&node, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
        json_object_get(c->node, "math_mode") ? choice_of(c, c->node, "math_mode", conv_modes)
                                              : CUDNN_CROSS_CORRELATION);
    set_numbers(c, &node, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, type, c->node, "pre_padding");
    set_numbers(c, &node, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, type, c->node, "post_padding");
    set_numbers(c, &node, CUDNN_ATTR_CONVOLUTION_DILATIONS, type, c->node, "dilation");
    int spatial =
        set_numbers(c, &node, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, type, c->node, "stride");
    set(&node, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, type, spatial);
    return node;
}

static struct node *make_matmul(struct converter *c)
{
    struct node *node = node_new(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    double padding = real_of(c->node, "padding_value", 0);

    set(&node, CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, compute_type(c));
    if (padding != 0)
        set_real(&node, CUDNN_ATTR_MATMUL_PADDING_VALUE, true, padding);
    return node;
}

static struct node *make_pointwise(struct converter *c)
{
    static const struct parameter {
        const char *key;
        int name;
        int modes[2];
        double fallback;
    } parameters[] = {
#define PARAMETER(key, mode, name, fallback)                       \
    {key,                                                          \
     CUDNN_ATTR_POINTWISE_##mode##_##name,                         \
     {CUDNN_POINTWISE_##mode##_FWD, CUDNN_POINTWISE_##mode##_BWD}, \
     fallback}
        PARAMETER("relu_lower_clip", RELU, LOWER_CLIP, 0),
        PARAMETER("relu_upper_clip", RELU, UPPER_CLIP, DBL_MAX),
        PARAMETER("relu_lower_clip_slope", RELU, LOWER_CLIP_SLOPE, 0),
        PARAMETER("elu_alpha", ELU, ALPHA, 1),
        PARAMETER("softplus_beta", SOFTPLUS, BETA, 1),
        PARAMETER("swish_beta", SWISH, BETA, 1),
    };
    struct node *node = node_new(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    int mode = choice_of(c, c->node, "mode", pointwise_modes);
    int compute = compute_type(c);

    set(&node, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode);
    set(&node, CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, compute);
    for (const struct parameter *p = parameters; p < parameters + COUNT_OF(parameters); p++) {
        double value = real_of(c->node, p->key, p->fallback);
        if (mode == p->modes[0] || mode == p->modes[1])
            set_real(&node, p->name, true,
                     compute == CUDNN_DATA_FLOAT && value > FLT_MAX ? FLT_MAX : value);
    }
    if (mode == CUDNN_POINTWISE_RELU_FWD || mode == CUDNN_POINTWISE_RELU_BWD)
        set(&node, POINTWISE_NAN_PROPAGATION, NAN_PROPAGATION_TYPE, true);
    if (mode == CUDNN_POINTWISE_GEN_INDEX)
        set(&node, CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64,
            (int64_t)real_of(c->node, "axis", -1));
    return node;
}

static struct node *make_resample(struct converter *c)
{
    struct node *node = node_new(CUDNN_BACKEND_RESAMPLE_DESCRIPTOR);
    int type = CAPTURED_FRACTION;

    set(&node, CUDNN_ATTR_RESAMPLE_MODE, CUDNN_TYPE_RESAMPLE_MODE,
        choice_of(c, c->node, "resample_mode", resample_modes));
    set(&node, CUDNN_ATTR_RESAMPLE_PADDING_MODE, CUDNN_TYPE_PADDING_MODE,
        choice_of(c, c->node, "padding_mode", padding_modes));
    set(&node, CUDNN_ATTR_RESAMPLE_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, compute_type(c));
    set(&node, CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION, NAN_PROPAGATION_TYPE, true);
    set_numbers(c, &node, CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, type, c->node, "pre_padding");
    set_numbers(c, &node, CUDNN_ATTR_RESAMPLE_POST_PADDINGS, type, c->node, "post_padding");
    set_numbers(c, &node, CUDNN_ATTR_RESAMPLE_STRIDES, type, c->node, "stride");
    int spatial = set_numbers(c, &node, CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, type, c->node, "window");
    set(&node, CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, CUDNN_TYPE_INT64, spatial);
    return node;
}

/* A kind of node's settings: the keys that hold them, and the function that reads those. */
struct node_settings {
    const char *keys;
    struct node *(*make)(struct converter *c);
};

#define WINDOW_KEYS " pre_padding post_padding stride "
static const struct node_settings no_settings = {"", NULL};
static const struct node_settings conv_settings = {WINDOW_KEYS "dilation math_mode ", make_conv};
static const struct node_settings matmul_settings = {" padding_value ", make_matmul};
static const struct node_settings resample_settings = {
    WINDOW_KEYS "window resample_mode padding_mode generate_index ", make_resample};
static const struct node_settings pointwise_settings = {
    " mode axis relu_lower_clip relu_upper_clip relu_lower_clip_slope swish_beta elu_alpha "
    "softplus_beta ",
    make_pointwise};

/* These are the frontend's kinds of node. Inputs and outputs are in the order of
 * proto/graph/operation.h. OP_ADD stands for every pointwise mode, and OP_RELU_BACKWARD for every
 * activation's gradient, since they have the same ports. */
/* clang-format off */
static const struct tag {
    const char *name;
    enum operation_kind kind;
    const struct node_settings *settings;
    const char *inputs[MAX_INPUTS + 1];
    const char *outputs[MAX_OUTPUTS + 1];
} tags[] = {
    {"CONV_FPROP", OP_CONV_FORWARD, &conv_settings, {"X", "W"}, {"Y"}},
    {"CONV_DGRAD", OP_CONV_BACKWARD_DATA, &conv_settings, {"DY", "W"}, {"DX"}},
    {"CONV_WGRAD", OP_CONV_BACKWARD_FILTER, &conv_settings, {"X", "DY"}, {"DW"}},
    {"MATMUL", OP_MATMUL, &matmul_settings, {"A", "B"}, {"C"}},
    {"POINTWISE", OP_ADD, &pointwise_settings, {"IN_0", "IN_1"}, {"OUT_0"}},
    {"RESAMPLE", OP_POOL_FORWARD, &resample_settings, {"X"}, {"Y", "Index"}},
    {"GENSTATS", OP_BN_STATS, &no_settings, {"X"}, {"SUM", "SQ_SUM"}},
    {"BN_FINALIZE", OP_BN_FINALIZE, &no_settings,
     {"SUM", "SQ_SUM", "SCALE", "BIAS", "PREV_RUNNING_MEAN", "PREV_RUNNING_VAR", "EPSILON",
      "MOMENTUM", "ACCUM_COUNT"},
     {"NEXT_RUNNING_MEAN", "NEXT_RUNNING_VAR", "MEAN", "INV_VARIANCE", "EQ_SCALE", "EQ_BIAS"}},
    {"DBN_WEIGHT", OP_BN_BACKWARD, &no_settings,
     {"X", "DY", "MEAN", "INV_VARIANCE", "SCALE"},
     {"DSCALE", "DBIAS", "EQ_SCALE_DY", "EQ_SCALE_X", "EQ_BIAS"}},
}, activation_gradient = {"POINTWISE", OP_RELU_BACKWARD, &pointwise_settings,
                          {"IN_1", "IN_0"}, {"OUT_0"}};
/* clang-format on */

static const struct tag *tag_of(struct converter *c)
{
    const char *name = json_string_value(json_object_get(c->node, "tag"));
    const char *mode = json_string_value(json_object_get(c->node, "mode"));

    for (size_t i = 0; name && i < COUNT_OF(tags); i++)
        if (strcasecmp(name, tags[i].name) == 0)
            return tags[i].kind == OP_ADD && mode && strcasestr(mode, "_BWD") ? &activation_gradient
                                                                              : &tags[i];
    refuse(c, "only the frontend knows what it makes of a %.80s node; use cuDNN's own log",
           name ? name : "nameless");
    return NULL;
}

/* All but the first port may be absent. */
static void set_ports(struct converter *c, struct node **node, const char *side,
                      const char *const *ports, const cudnnBackendAttributeName_t *names)
{
    const json_t *given = json_object_get(c->node, side);
    size_t count = 0;

    for (int i = 0; ports[i]; i++) {
        const json_t *tensor = frontend_tensors_at(c->graph, c->node, side, ports[i]);
        if (tensor)
            set_part(node, names[i], make_tensor(c, tensor));
        else if (i == 0 || json_object_get(given, ports[i]))
            refuse(c, "\"tensors\" lacks the %s of a node", ports[i]);
        count += tensor != NULL;
    }
    if (count < json_object_size(given))
        refuse(c, "a node has %s that no problem has; use cuDNN's own log", side);
}

static struct node *make_operation(struct converter *c, const struct tag *tag)
{
    const struct cudnn_ports *ports = &cudnn_ports[tag->kind];
    struct node *node = node_new(ports->type);
    int compute = compute_type(c);

    frontend_tensors_infer_outputs(c->graph, c->node, tag->kind, tag->inputs);
    set_ports(c, &node, "inputs", tag->inputs, ports->inputs);
    set_ports(c, &node, "outputs", tag->outputs, ports->outputs);
    if (tag->settings->make)
        set_part(&node, ports->settings, tag->settings->make(c));
    if (ports->compute)
        set(&node, ports->compute, CUDNN_TYPE_DATA_TYPE, compute);
    if (ports->constant.name)
        set(&node, ports->constant.name, ports->constant.type, ports->constant.value);
    for (int i = 0; i < 2 && ports->factors[i]; i++)
        set_real(&node, ports->factors[i],
                 compute == CUDNN_DATA_DOUBLE || tag->kind == OP_POOL_FORWARD,
                 i == 0 || operation_is_pointwise(tag->kind));
    return node;
}

static char *convert(json_t *graph, struct error *error)
{
    struct converter c = {graph, NULL, error};
    const json_t *nodes = json_object_get(graph, "nodes");
    union node_value operations[CAPTURED_MAX_VALUES];
    struct node *made = node_new(CAPTURED_OPERATION_GRAPH);
    int count = 0;

    error->status = STATUS_OK;
    if (json_array_size(nodes) == 0 || json_array_size(nodes) > CAPTURED_MAX_VALUES)
        refuse(&c, "a graph has 1 to %d \"nodes\"", CAPTURED_MAX_VALUES);
    while (error->status == STATUS_OK && (c.node = json_array_get(nodes, (size_t)count))) {
        const struct tag *tag = tag_of(&c);
        if (tag && frontend_check_node(c.node, tag->settings->keys, error))
            operations[count++].part = make_operation(&c, tag);
    }
    set_all(&made, CUDNN_ATTR_OPERATIONGRAPH_OPS, CAPTURED_LINK, count, operations);
    if (json_is_true(
            json_object_get(json_object_get(graph, "context"), "is_dynamic_shape_enabled")))
        set(&made, CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, CUDNN_TYPE_BOOLEAN, true);
    char *line = error->status == STATUS_OK ? capture_graph(made, error) : NULL;
    while (count > 0)
        node_release(operations[--count].part);
    node_release(made);
    return line;
}

/* Takes the line. The uids of a named type only say for which exact graph plans are stored, so they
 * can be left out. Their order is part of any other graph's key. */
static char *without_uids(char *line, struct error *error)
{
    struct problem_key key;
    char *plain = NULL;

    if (key_read(line, &key, error)) {
        if (key.type->class != CLASS_CAPTURED)
            plain = must_strdup(key.canonical);
        else
            error_set(error, STATUS_UNSUPPORTED,
                      "the JSON lacks the tensors' uids, whose order is part of this graph's key; "
                      "use cuDNN's own log");
        key_free(&key);
    }
    free(line);
    return plain;
}

char *frontend_graph_line(json_t *graph, struct error *error)
{
    if (!frontend_check(graph, error))
        return NULL;
    bool has_uids = frontend_tensors_fill(graph);
    char *line = convert(graph, error);
    return line && !has_uids ? without_uids(line, error) : line;
}
