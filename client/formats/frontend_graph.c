/* It sets the attributes that the frontend sets and no others, since they make a `graph`'s key. */
#include "client/formats/frontend_graph.h"

#include <float.h>
#include <strings.h>

#include "client/formats/frontend_names.h"
#include "client/formats/frontend_tensors.h"
#include "proto/base/memory.h"
#include "proto/cudnn/captured.h"
#include "proto/cudnn/cudnn_ports.h"
#include "proto/problem/capture.h"

#define DEFAULT_ALIGNMENT 16

/* The first error sticks, and what is built after it is thrown away. */
struct building {
    json_t *graph;
    json_t *node;
    struct error *error;
};

#define refuse(b, ...)                                                                        \
    ((b)->error->status == STATUS_OK ? error_set((b)->error, STATUS_UNSUPPORTED, __VA_ARGS__) \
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

/* Takes the part over. */
static void set_part(struct node **node, int name, struct node *part)
{
    set_all(node, name, CAPTURED_LINK, 1, &(union node_value){.part = part});
    node_release(part);
}

/* Returns how many numbers there are. */
static int set_numbers(struct building *b, struct node **node, int name, int type,
                       const json_t *object, const char *key)
{
    union node_value values[2 * MAX_RANK];
    int64_t numbers[MAX_RANK];
    int count = frontend_numbers(object, key, MAX_TENSOR_BYTES, numbers);
    const char *owner = json_string_value(json_object_get(object, "name"));
    int used = 0;

    if (count == 0)
        refuse(b, "'%.80s' has no valid \"%s\"", owner ? owner : "", key);
    for (int i = 0; i < count; i++) {
        values[used++].number = numbers[i];
        if (type == CAPTURED_FRACTION)
            values[used++].number = 1;
    }
    set_all(node, name, type, used, values);
    return count;
}

static int choice_of(struct building *b, const json_t *object, const char *key,
                     const struct spelling *choices)
{
    const char *name = json_string_value(json_object_get(object, key));

    for (; name && choices->name; choices++)
        if (strcasecmp(choices->name, name) == 0)
            return choices->value;
    refuse(b, "the graph has a \"%s\" of %.80s, which is not known", key, name ? name : "null");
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

static int compute_type(struct building *b)
{
    const char *key = "compute_data_type";
    bool has_own = json_is_string(json_object_get(b->node, key));

    return choice_of(b, has_own ? b->node : json_object_get(b->graph, "context"), key,
                     frontend_data_types);
}

static struct node *make_tensor(struct building *b, const json_t *tensor)
{
    const json_t *alignment = json_object_get(tensor, "alignment");
    const char *reordering = json_string_value(json_object_get(tensor, "reordering_type"));
    struct node *node = node_new(CAPTURED_TENSOR);

    if (json_object_get(tensor, "ragged_offset_uid") ||
        (reordering && strcmp(reordering, "NONE") != 0) ||
        json_object_get(tensor, "has_compile_time_constant"))
        refuse(b, "a tensor is ragged, reordered or a compiled-in constant; use cuDNN's own log");
    set(&node, CAPTURED_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
        choice_of(b, tensor, "data_type", frontend_data_types));
    set_numbers(b, &node, CAPTURED_DIMENSIONS, CUDNN_TYPE_INT64, tensor, "dim");
    set_numbers(b, &node, CAPTURED_STRIDES, CUDNN_TYPE_INT64, tensor, "stride");
    set(&node, CAPTURED_UID, CUDNN_TYPE_INT64, json_integer_value(json_object_get(tensor, "uid")));
    set(&node, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64,
        alignment ? json_integer_value(alignment) : DEFAULT_ALIGNMENT);
    if (json_is_true(json_object_get(tensor, "is_virtual")))
        set(&node, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true);
    if (json_is_true(json_object_get(tensor, "is_pass_by_value")))
        set(&node, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true);
    return node;
}

static struct node *make_conv(struct building *b)
{
    struct node *node = node_new(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    int type = CUDNN_TYPE_INT64;

    set(&node, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, compute_type(b));
    set(&node, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
        json_object_get(b->node, "math_mode")
            ? choice_of(b, b->node, "math_mode", frontend_conv_modes)
            : CUDNN_CROSS_CORRELATION);
    set_numbers(b, &node, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, type, b->node, "pre_padding");
    set_numbers(b, &node, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, type, b->node, "post_padding");
    set_numbers(b, &node, CUDNN_ATTR_CONVOLUTION_DILATIONS, type, b->node, "dilation");
    int spatial =
        set_numbers(b, &node, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, type, b->node, "stride");
    set(&node, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, type, spatial);
    return node;
}

static struct node *make_matmul(struct building *b)
{
    struct node *node = node_new(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
    double padding = real_of(b->node, "padding_value", 0);

    set(&node, CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, compute_type(b));
    if (padding != 0)
        set_real(&node, CUDNN_ATTR_MATMUL_PADDING_VALUE, true, padding);
    return node;
}

static struct node *make_pointwise(struct building *b)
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
    int mode = choice_of(b, b->node, "mode", frontend_pointwise_modes);
    int compute = compute_type(b);

    set(&node, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode);
    set(&node, CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, compute);
    for (const struct parameter *p = parameters; p < parameters + COUNT_OF(parameters); p++) {
        double value = real_of(b->node, p->key, p->fallback);
        if (mode == p->modes[0] || mode == p->modes[1])
            set_real(&node, p->name, true,
                     compute == CUDNN_DATA_FLOAT && value > FLT_MAX ? FLT_MAX : value);
    }
    if (mode == CUDNN_POINTWISE_RELU_FWD || mode == CUDNN_POINTWISE_RELU_BWD)
        set(&node, POINTWISE_NAN_PROPAGATION, NAN_PROPAGATION_TYPE, true);
    if (mode == CUDNN_POINTWISE_GEN_INDEX)
        set(&node, CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64,
            (int64_t)real_of(b->node, "axis", -1));
    return node;
}

static struct node *make_resample(struct building *b)
{
    struct node *node = node_new(CUDNN_BACKEND_RESAMPLE_DESCRIPTOR);
    int type = CAPTURED_FRACTION;

    set(&node, CUDNN_ATTR_RESAMPLE_MODE, CUDNN_TYPE_RESAMPLE_MODE,
        choice_of(b, b->node, "resample_mode", frontend_resample_modes));
    set(&node, CUDNN_ATTR_RESAMPLE_PADDING_MODE, CUDNN_TYPE_PADDING_MODE,
        choice_of(b, b->node, "padding_mode", frontend_padding_modes));
    set(&node, CUDNN_ATTR_RESAMPLE_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, compute_type(b));
    set(&node, CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION, NAN_PROPAGATION_TYPE, true);
    set_numbers(b, &node, CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, type, b->node, "pre_padding");
    set_numbers(b, &node, CUDNN_ATTR_RESAMPLE_POST_PADDINGS, type, b->node, "post_padding");
    set_numbers(b, &node, CUDNN_ATTR_RESAMPLE_STRIDES, type, b->node, "stride");
    int spatial = set_numbers(b, &node, CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, type, b->node, "window");
    set(&node, CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, CUDNN_TYPE_INT64, spatial);
    return node;
}

/* Ports are in the order of proto/graph/operation.h. Pointwise operations share their kinds' ports.
 */
/* clang-format off */
static const struct tag {
    const char *name;
    enum operation_kind kind;
    struct node *(*make_settings)(struct building *b);
    const char *inputs[MAX_INPUTS + 1];
    const char *outputs[MAX_OUTPUTS + 1];
} tags[] = {
    {"CONV_FPROP", OP_CONV_FORWARD, make_conv, {"X", "W"}, {"Y"}},
    {"CONV_DGRAD", OP_CONV_BACKWARD_DATA, make_conv, {"DY", "W"}, {"DX"}},
    {"CONV_WGRAD", OP_CONV_BACKWARD_FILTER, make_conv, {"X", "DY"}, {"DW"}},
    {"MATMUL", OP_MATMUL, make_matmul, {"A", "B"}, {"C"}},
    {"POINTWISE", OP_ADD, make_pointwise, {"IN_0", "IN_1"}, {"OUT_0"}},
    {"RESAMPLE", OP_POOL_FORWARD, make_resample, {"X"}, {"Y", "Index"}},
    {"GENSTATS", OP_BN_STATS, NULL, {"X"}, {"SUM", "SQ_SUM"}},
    {"BN_FINALIZE", OP_BN_FINALIZE, NULL,
     {"SUM", "SQ_SUM", "SCALE", "BIAS", "PREV_RUNNING_MEAN", "PREV_RUNNING_VAR", "EPSILON",
      "MOMENTUM", "ACCUM_COUNT"},
     {"NEXT_RUNNING_MEAN", "NEXT_RUNNING_VAR", "MEAN", "INV_VARIANCE", "EQ_SCALE", "EQ_BIAS"}},
    {"DBN_WEIGHT", OP_BN_BACKWARD, NULL, {"X", "DY", "MEAN", "INV_VARIANCE", "SCALE"},
     {"DSCALE", "DBIAS", "EQ_SCALE_DY", "EQ_SCALE_X", "EQ_BIAS"}},
}, activation_gradient = {"POINTWISE", OP_RELU_BACKWARD, make_pointwise, {"IN_1", "IN_0"}, {"OUT_0"}};
/* clang-format on */

static const struct tag *tag_of(struct building *b)
{
    const char *name = json_string_value(json_object_get(b->node, "tag"));
    const char *mode = json_string_value(json_object_get(b->node, "mode"));

    for (size_t i = 0; name && i < COUNT_OF(tags); i++)
        if (strcasecmp(name, tags[i].name) == 0)
            return tags[i].kind == OP_ADD && mode && strcasestr(mode, "_BWD") ? &activation_gradient
                                                                              : &tags[i];
    refuse(b, "only the frontend knows what it makes of a %.80s node; use cuDNN's own log",
           name ? name : "nameless");
    return NULL;
}

/* All but the first port may be absent. */
static void set_ports(struct building *b, struct node **node, const char *side,
                      const char *const *ports, const cudnnBackendAttributeName_t *names)
{
    const json_t *given = json_object_get(b->node, side);
    size_t count = 0;

    for (int i = 0; ports[i]; i++) {
        const json_t *tensor = frontend_tensor(b->graph, b->node, side, ports[i]);
        if (tensor)
            set_part(node, names[i], make_tensor(b, tensor));
        else if (i == 0 || json_object_get(given, ports[i]))
            refuse(b, "\"tensors\" lacks the %s of a node", ports[i]);
        count += tensor != NULL;
    }
    if (count < json_object_size(given))
        refuse(b, "a node has %s that no problem has; use cuDNN's own log", side);
}

static struct node *make_operation(struct building *b, const struct tag *tag)
{
    const struct cudnn_ports *ports = &cudnn_ports[tag->kind];
    struct node *node = node_new(ports->type);
    int compute = compute_type(b);

    frontend_fill_outputs(b->graph, b->node, tag->kind, tag->inputs);
    set_ports(b, &node, "inputs", tag->inputs, ports->inputs);
    set_ports(b, &node, "outputs", tag->outputs, ports->outputs);
    if (tag->make_settings)
        set_part(&node, ports->settings, tag->make_settings(b));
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

char *frontend_graph_line(json_t *graph, struct error *error)
{
    struct building b = {graph, NULL, error};
    const json_t *nodes = json_object_get(graph, "nodes");
    union node_value operations[CAPTURED_MAX_VALUES];
    struct node *made = node_new(CAPTURED_OPERATION_GRAPH);
    int count = 0;

    error->status = STATUS_OK;
    frontend_fill_tensors(graph);
    if (json_array_size(nodes) == 0 || json_array_size(nodes) > CAPTURED_MAX_VALUES)
        refuse(&b, "a graph has 1 to %d \"nodes\"", CAPTURED_MAX_VALUES);
    while (error->status == STATUS_OK && (b.node = json_array_get(nodes, (size_t)count))) {
        const struct tag *tag = tag_of(&b);
        if (tag)
            operations[count++].part = make_operation(&b, tag);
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
