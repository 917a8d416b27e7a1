#include "proto/cudnn/attention_steps.h"

#include <string.h>

#include "proto/cudnn/cudnn_ports.h"

#define PORT(name) CUDNN_ATTR_OPERATION_##name
#define TYPE(name) CUDNN_BACKEND_OPERATION_##name##_DESCRIPTOR

/* cuDNN's headers have names for these from version 9.13. */
enum {
    SDPA_FORWARD = 41,
    SDPA_Q = 2800,
    SDPA_K,
    SDPA_V,
    SDPA_O,
    SDPA_STATS,
    SDPA_SCALE,
};

/* clang-format off */
#define IN_FLOAT(name) {name, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT}
#define MODE(name) {CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_##name}
#define POINTWISE(second, third, ...) { \
    TYPE(POINTWISE), {PORT(POINTWISE_YDESC), PORT(POINTWISE_XDESC), second, third}, \
    PORT(POINTWISE_PW_DESCRIPTOR), CUDNN_BACKEND_POINTWISE_DESCRIPTOR, {__VA_ARGS__}}
#define PLAIN(name, second, third) \
    POINTWISE(second, third, MODE(name), IN_FLOAT(CUDNN_ATTR_POINTWISE_MATH_PREC))
#define UNARY(name) PLAIN(name, 0, 0)
#define BINARY(name) PLAIN(name, PORT(POINTWISE_BDESC), 0)
#define INDEX(axis) POINTWISE(0, 0, MODE(GEN_INDEX), IN_FLOAT(CUDNN_ATTR_POINTWISE_MATH_PREC), \
                              {CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, axis})
#define REDUCTION(name) { \
    TYPE(REDUCTION), {PORT(REDUCTION_YDESC), PORT(REDUCTION_XDESC)}, \
    PORT(REDUCTION_DESC), CUDNN_BACKEND_REDUCTION_DESCRIPTOR, \
    {{CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, CUDNN_REDUCE_TENSOR_##name}, \
     IN_FLOAT(CUDNN_ATTR_REDUCTION_COMP_TYPE)}}

const struct step_form step_forms[STEP_KIND_COUNT] = {
    [STEP_ATTENTION] = {SDPA_FORWARD, .ports = {SDPA_O, SDPA_Q, SDPA_K, SDPA_V, SDPA_SCALE, SDPA_STATS}},
    [STEP_MATMUL] = {
        TYPE(MATMUL), {PORT(MATMUL_CDESC), PORT(MATMUL_ADESC), PORT(MATMUL_BDESC)},
        PORT(MATMUL_DESC), CUDNN_BACKEND_MATMUL_DESCRIPTOR, {IN_FLOAT(CUDNN_ATTR_MATMUL_COMP_TYPE)}},
    [STEP_ADD] = BINARY(ADD),
    [STEP_SUB] = BINARY(SUB),
    [STEP_MUL] = BINARY(MUL),
    [STEP_DIV] = BINARY(DIV),
    [STEP_EXP] = UNARY(EXP),
    [STEP_LOG] = UNARY(LOG),
    [STEP_IDENTITY] = UNARY(IDENTITY),
    [STEP_ROW_INDEX] = INDEX(2),
    [STEP_COLUMN_INDEX] = INDEX(3),
    [STEP_AT_LEAST] = POINTWISE(PORT(POINTWISE_BDESC), 0, MODE(CMP_GE),
                                {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_BOOLEAN}),
    [STEP_SELECT] = PLAIN(BINARY_SELECT, PORT(POINTWISE_BDESC), PORT(POINTWISE_TDESC)),
    [STEP_MAX] = REDUCTION(MAX),
    [STEP_SUM] = REDUCTION(ADD),
    [STEP_RESHAPE] = {TYPE(RESHAPE), .ports = {PORT(RESHAPE_YDESC), PORT(RESHAPE_XDESC)}},
    [STEP_RANDOM] = {
        TYPE(RNG), {PORT(RNG_YDESC), PORT(RNG_SEED), PORT(RNG_OFFSET_DESC)},
        PORT(RNG_DESC), CUDNN_BACKEND_RNG_DESCRIPTOR,
        {{CUDNN_ATTR_RNG_DISTRIBUTION, CUDNN_TYPE_RNG_DISTRIBUTION, CUDNN_RNG_DISTRIBUTION_BERNOULLI}}},
};
/* clang-format on */

int attention_steps_count(const struct steps *steps, enum step_kind kind)
{
    int count = 0;

    for (int i = 0; i < steps->count; i++)
        count += steps->items[i].kind == kind;
    return count;
}

/* cudnn-frontend subtracts in double precision for the forward pass, and in single for the other.
 */
double attention_steps_keep(float dropout, bool is_backward)
{
    return is_backward ? (double)(1 - dropout) : 1 - (double)dropout;
}

/* ---- Tensors and steps ---- */

struct expansion {
    struct steps *steps;
    int roles[ATTENTION_ROLE_COUNT]; /* each role's tensor, or NO_STEP_TENSOR */
    int64_t next_uid;
};

static struct step_tensor *tensor_at(struct expansion *e, int index)
{
    return &e->steps->tensors[index];
}

static bool has(const struct expansion *e, enum attention_role role)
{
    return e->roles[role] != NO_STEP_TENSOR;
}

static bool is_taken(const struct steps *steps, int64_t uid)
{
    for (int i = 0; i < steps->tensor_count; i++)
        if (steps->tensors[i].uid == uid)
            return true;
    return false;
}

/* Adds a packed virtual f32 tensor with the first two sizes of `like`. */
static int matrices(struct expansion *e, int like, int64_t rows, int64_t columns)
{
    const int64_t *dims = tensor_at(e, like)->dims;

    while (is_taken(e->steps, e->next_uid))
        e->next_uid++;
    e->steps->tensors[e->steps->tensor_count] =
        (struct step_tensor){e->next_uid,
                             CUDNN_DATA_FLOAT,
                             {dims[0], dims[1], rows, columns},
                             {dims[1] * rows * columns, rows * columns, columns, 1},
                             .is_virtual = true};
    return e->steps->tensor_count++;
}

static int shaped_like(struct expansion *e, int like)
{
    return matrices(e, like, tensor_at(e, like)->dims[2], tensor_at(e, like)->dims[3]);
}

static int typed(struct expansion *e, int tensor, int64_t dtype)
{
    tensor_at(e, tensor)->dtype = dtype;
    return tensor;
}

/* Tensor cores multiply in the type of q. */
static int rounded(struct expansion *e, int tensor)
{
    return typed(e, tensor, tensor_at(e, e->roles[ATTENTION_Q])->dtype);
}

static void swap_last_two(struct step_tensor *tensor)
{
    struct step_tensor before = *tensor;

    for (int d = 2; d < ATTENTION_RANK; d++) {
        tensor->dims[d] = before.dims[5 - d];
        tensor->strides[d] = before.strides[5 - d];
    }
}

/* Appends a step, and returns its result. */
static int append(struct expansion *e, enum step_kind kind, const int *tensors, size_t count)
{
    struct step *step = &e->steps->items[e->steps->count++];

    step->kind = kind;
    for (size_t port = 0; port < MAX_STEP_PORTS; port++)
        step->tensors[port] = port < count ? tensors[port] : NO_STEP_TENSOR;
    return tensors[0];
}
#define STEP(e, kind, ...) \
    append(e, kind, (const int[]){__VA_ARGS__}, COUNT_OF(((const int[]){__VA_ARGS__})))

static int unary(struct expansion *e, enum step_kind kind, int operand)
{
    return STEP(e, kind, shaped_like(e, operand), operand);
}

static int binary(struct expansion *e, enum step_kind kind, int first, int second)
{
    return STEP(e, kind, shaped_like(e, first), first, second);
}

static int product(struct expansion *e, int left, int right)
{
    int result = matrices(e, left, tensor_at(e, left)->dims[2], tensor_at(e, right)->dims[3]);

    return STEP(e, STEP_MATMUL, result, left, right);
}

static int reduce_rows(struct expansion *e, enum step_kind kind, int operand)
{
    return STEP(e, kind, matrices(e, operand, tensor_at(e, operand)->dims[2], 1), operand);
}

static int transposed(struct expansion *e, int operand)
{
    int result = unary(e, STEP_RESHAPE, operand);

    memcpy(tensor_at(e, result)->strides, tensor_at(e, operand)->strides,
           sizeof tensor_at(e, result)->strides);
    swap_last_two(tensor_at(e, result));
    return result;
}

/* ---- What both passes share ---- */

/* cuDNN's gradient gives wrong values for a bias with one row, so that is repeated with a stride of
 * 0. PyTorch does the same. */
static int bias_for(struct expansion *e, int scores)
{
    struct step_tensor *bias = tensor_at(e, e->roles[ATTENTION_BIAS]);

    if (bias->dims[2] != tensor_at(e, scores)->dims[2]) {
        bias->dims[2] = tensor_at(e, scores)->dims[2];
        bias->strides[2] = 0;
    }
    return e->roles[ATTENTION_BIAS];
}

static int unmasked_scores(struct expansion *e)
{
    int scores = product(e, e->roles[ATTENTION_Q], e->roles[ATTENTION_K]);

    scores = binary(e, STEP_MUL, scores, e->roles[ATTENTION_SCALE]);
    return has(e, ATTENTION_BIAS) ? binary(e, STEP_ADD, scores, bias_for(e, scores)) : scores;
}

static int masked(struct expansion *e, int scores)
{
    if (!has(e, ATTENTION_MASKED))
        return scores;
    int row = typed(e, unary(e, STEP_ROW_INDEX, scores), CUDNN_DATA_INT32);
    int column = typed(e, unary(e, STEP_COLUMN_INDEX, scores), CUDNN_DATA_INT32);
    int is_seen = typed(e, binary(e, STEP_AT_LEAST, row, column), CUDNN_DATA_BOOLEAN);
    return STEP(e, STEP_SELECT, shaped_like(e, scores), scores, e->roles[ATTENTION_MASKED],
                is_seen);
}

/* Returns NO_STEP_TENSOR if there is no dropout. */
static int dropout_mask(struct expansion *e)
{
    int q = e->roles[ATTENTION_Q];

    if (!has(e, ATTENTION_SEED))
        return NO_STEP_TENSOR;
    int mask =
        matrices(e, q, tensor_at(e, q)->dims[2], tensor_at(e, e->roles[ATTENTION_K])->dims[3]);
    return STEP(e, STEP_RANDOM, mask, e->roles[ATTENTION_SEED], e->roles[ATTENTION_OFFSET]);
}

/* `factor` may be NO_STEP_TENSOR. */
static int times(struct expansion *e, int operand, int factor)
{
    return factor == NO_STEP_TENSOR ? operand : binary(e, STEP_MUL, operand, factor);
}

/* ---- The two passes ---- */

/* The pattern has the statistics even if nothing reads them. */
static int softmax(struct expansion *e, int scores)
{
    int largest = reduce_rows(e, STEP_MAX, scores);
    int weights = unary(e, STEP_EXP, binary(e, STEP_SUB, scores, largest));
    int sum = reduce_rows(e, STEP_SUM, weights);
    int logarithm = unary(e, STEP_LOG, sum);
    int stats = has(e, ATTENTION_STATS) ? e->roles[ATTENTION_STATS] : shaped_like(e, sum);

    STEP(e, STEP_ADD, stats, largest, logarithm);
    return binary(e, STEP_DIV, weights, sum);
}

static void expand_forward(struct expansion *e)
{
    swap_last_two(tensor_at(e, e->roles[ATTENTION_K]));
    int probabilities = softmax(e, masked(e, unmasked_scores(e)));
    int kept = times(e, probabilities, dropout_mask(e));

    kept = rounded(e, times(e, kept, e->roles[ATTENTION_KEEP_SCALE]));
    STEP(e, STEP_MATMUL, e->roles[ATTENTION_O], kept, e->roles[ATTENTION_V]);
}

/* Writes the transposed `weights` times `right` to dk or dv. The heads of q that share a key head
 * each add their part. */
static void write_key_gradient(struct expansion *e, int weights, int right, int gradient)
{
    int left = rounded(e, transposed(e, weights));

    if (tensor_at(e, gradient)->dims[1] == tensor_at(e, left)->dims[1])
        STEP(e, STEP_MATMUL, gradient, left, right);
    else
        STEP(e, STEP_SUM, gradient, rounded(e, product(e, left, right)));
}

static void write_query_gradient(struct expansion *e, int dscores)
{
    int k = transposed(e, e->roles[ATTENTION_K]);
    int dq = e->roles[ATTENTION_DQ];

    if (has(e, ATTENTION_DQ_SUMS))
        STEP(e, STEP_IDENTITY, dq, STEP(e, STEP_MATMUL, e->roles[ATTENTION_DQ_SUMS], dscores, k));
    else
        STEP(e, STEP_MATMUL, dq, dscores, k);
}

static void expand_backward(struct expansion *e)
{
    const int *roles = e->roles;

    swap_last_two(tensor_at(e, roles[ATTENTION_K]));
    swap_last_two(tensor_at(e, roles[ATTENTION_V]));
    int mask = dropout_mask(e);
    int sums = reduce_rows(e, STEP_SUM, times(e, roles[ATTENTION_DO], roles[ATTENTION_O]));
    STEP(e, STEP_MUL, roles[ATTENTION_ROW_SUMS], sums, roles[ATTENTION_KEEP]);

    int logarithms = masked(e, binary(e, STEP_SUB, unmasked_scores(e), roles[ATTENTION_STATS]));
    int probabilities = unary(e, STEP_EXP, logarithms);
    int kept = times(e, times(e, probabilities, mask), roles[ATTENTION_KEEP_SCALE]);
    write_key_gradient(e, kept, roles[ATTENTION_DO], roles[ATTENTION_DV]);

    int dscores = times(e, product(e, roles[ATTENTION_DO], roles[ATTENTION_V]), mask);
    dscores = times(e, binary(e, STEP_SUB, dscores, roles[ATTENTION_ROW_SUMS]), probabilities);
    dscores = times(e, dscores, roles[ATTENTION_KEEP_SCALE]);
    if (has(e, ATTENTION_DBIAS))
        STEP(e, STEP_SUM, roles[ATTENTION_DBIAS], dscores);
    dscores = times(e, dscores, roles[ATTENTION_SCALE]);
    write_key_gradient(e, dscores, roles[ATTENTION_Q], roles[ATTENTION_DK]);
    write_query_gradient(e, dscores);
}

static struct step_tensor step_tensor_of(const struct tensor *tensor)
{
    struct step_tensor made = {tensor->uid, cudnn_dtype(tensor->dtype),
                               .by_value = tensor->by_value};

    memcpy(made.dims, tensor->dims, sizeof made.dims);
    memcpy(made.strides, tensor->strides, sizeof made.strides);
    return made;
}

void attention_steps_expand(const struct graph *graph, struct steps *steps)
{
    const struct operation *operation = &graph->operations[0];
    bool is_backward = operation->kind == OP_ATTENTION_BACKWARD;
    struct expansion e = {steps, .next_uid = 1};
    const int *roles = e.roles;

    steps->count = 0;
    steps->tensor_count = graph->tensor_count;
    steps->keep = attention_has_dropout(graph)
                      ? attention_steps_keep(operation->attention.dropout, is_backward)
                      : 0;
    for (int i = 0; i < graph->tensor_count; i++)
        steps->tensors[i] = step_tensor_of(&graph->tensors[i]);
    for (enum attention_role role = ATTENTION_Q; role < ATTENTION_ROLE_COUNT; role++)
        e.roles[role] = attention_index(graph, role);
    if (is_backward)
        expand_backward(&e);
    else if (operation->attention.form == FORM_COMPOSITE)
        expand_forward(&e);
    else
        STEP(&e, STEP_ATTENTION, roles[ATTENTION_O], roles[ATTENTION_Q], roles[ATTENTION_K],
             roles[ATTENTION_V], roles[ATTENTION_SCALE], roles[ATTENTION_STATS]);
}
