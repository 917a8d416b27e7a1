#include "proto/types/attention.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "proto/types/attention_uids.h"

#define HEAD_SIZE_STEP 8

const struct attention_role_names attention_role_names[ATTENTION_ROLE_COUNT] = {
    [ATTENTION_Q] = {"q", "q_strides"},
    [ATTENTION_K] = {"k", "k_strides"},
    [ATTENTION_V] = {"v", "v_strides"},
    [ATTENTION_O] = {"o", "o_strides"},
    [ATTENTION_SCALE] = {"scale", NULL},
    [ATTENTION_STATS] = {"stats", "stats_strides"},
    [ATTENTION_DO] = {"do", "do_strides"},
    [ATTENTION_DQ] = {"dq", "dq_strides"},
    [ATTENTION_DK] = {"dk", "dk_strides"},
    [ATTENTION_DV] = {"dv", "dv_strides"},
    [ATTENTION_BIAS] = {"bias", "bias_strides"},
    [ATTENTION_DBIAS] = {"dbias", "dbias_strides"},
    [ATTENTION_SEED] = {"seed", NULL},
    [ATTENTION_OFFSET] = {"offset", NULL},
    [ATTENTION_ROW_SUMS] = {"row_sums", NULL},
    [ATTENTION_DQ_SUMS] = {"dq_sums", NULL},
    [ATTENTION_MASKED] = {"masked", NULL},
    [ATTENTION_KEEP] = {"keep", NULL},
    [ATTENTION_KEEP_SCALE] = {"keep_scale", NULL},
};

const struct spelling attention_forms[] = {{"single", FORM_SINGLE},
                                           {"composite", FORM_COMPOSITE},
                                           {"accumulating", FORM_ACCUMULATING},
                                           {"direct", FORM_DIRECT},
                                           {0}};

static const struct spelling layouts[] = {{"bhsd", false}, {"bshd", true}, {0}};
static const struct spelling seed_places[] = {{"device", false}, {"host", true}, {0}};

/* ---- Looking into a graph ---- */

bool attention_is(const struct graph *graph)
{
    return graph->operation_count == 1 && operation_is_attention(graph->operations[0].kind);
}

int attention_index(const struct graph *graph, enum attention_role role)
{
    for (int i = 0; i < graph->tensor_count; i++)
        if (strcmp(graph->tensors[i].name, attention_role_names[role].tensor) == 0)
            return i;
    return -1;
}

const struct tensor *attention_tensor(const struct graph *graph, enum attention_role role)
{
    int index = attention_index(graph, role);

    return index < 0 ? NULL : &graph->tensors[index];
}

enum attention_role attention_role_of(const struct graph *graph, int tensor)
{
    enum attention_role role = ATTENTION_Q;

    while (role + 1 < ATTENTION_ROLE_COUNT &&
           strcmp(attention_role_names[role].tensor, graph->tensors[tensor].name) != 0)
        role++;
    return role;
}

bool attention_has_dropout(const struct graph *graph)
{
    return attention_is(graph) && graph->operations[0].attention.dropout > 0;
}

bool attention_is_scratch(const struct graph *graph, int tensor)
{
    return attention_is(graph) && (tensor == attention_index(graph, ATTENTION_ROW_SUMS) ||
                                   tensor == attention_index(graph, ATTENTION_DQ_SUMS));
}

/* A bias that several rows of scores share gets its gradient from all of them. */
bool attention_is_nondeterministic(const struct graph *graph)
{
    const struct tensor *dbias =
        attention_is(graph) ? attention_tensor(graph, ATTENTION_DBIAS) : NULL;

    if (dbias)
        return memcmp(dbias->dims, graph->tensors[ATTENTION_Q].dims, 3 * sizeof(int64_t)) != 0;
    return attention_is(graph) && graph->operations[0].attention.form == FORM_ACCUMULATING;
}

static bool is_backward(const struct graph *graph)
{
    return graph->operations[0].kind == OP_ATTENTION_BACKWARD;
}

/* ---- Strides ---- */

/* Says whether the role is that of q, k, v, o or one of their gradients. */
static bool follows_layout(enum attention_role role)
{
    return role <= ATTENTION_O || (role >= ATTENTION_DO && role <= ATTENTION_DV);
}

static void write_packed_strides(const struct tensor *tensor, bool heads_inside, int64_t *strides)
{
    tensor_packed_strides(tensor, false, strides);
    if (heads_inside) {
        strides[1] = strides[2];
        strides[2] *= MAX(tensor->dims[1], 1);
    }
}

/* The first of q and k that shows its layout decides. */
static bool has_heads_inside(const struct graph *graph)
{
    for (int i = ATTENTION_Q; i <= ATTENTION_K; i++)
        if (graph->tensors[i].dims[1] > 1 && graph->tensors[i].dims[2] > 1)
            return graph->tensors[i].strides[1] < graph->tensors[i].strides[2];
    return false;
}

static void write_default_strides(const struct graph *graph, int tensor, int64_t *strides)
{
    write_packed_strides(
        &graph->tensors[tensor],
        follows_layout(attention_role_of(graph, tensor)) && has_heads_inside(graph), strides);
}

/* A dimension of size 1 gets its default stride if the others have theirs. Otherwise it gets one
 * that steps over the dimensions after it. */
static void settle_strides(struct graph *graph, int index)
{
    struct tensor *tensor = &graph->tensors[index];
    int64_t defaults[MAX_RANK];
    bool is_packed = true;
    int64_t reach = 1;

    write_default_strides(graph, index, defaults);
    for (int d = 0; d < ATTENTION_RANK; d++)
        is_packed &= tensor->dims[d] <= 1 || tensor->strides[d] == defaults[d];
    for (int d = ATTENTION_RANK - 1; d >= 0; d--) {
        if (tensor->dims[d] > 1)
            reach = MAX(reach, tensor->dims[d] * tensor->strides[d]);
        else
            tensor->strides[d] = is_packed ? defaults[d] : reach;
    }
}

static void canonicalize(struct graph *graph)
{
    for (int i = 0; i < graph->tensor_count; i++)
        settle_strides(graph, i);
}

/* ---- From words to a graph ---- */

struct draft {
    struct words *words;
    struct graph *graph;
    bool heads_inside;
};

static bool is_written(const struct graph *graph, enum attention_role role)
{
    if (!is_backward(graph))
        return role == ATTENTION_O || role == ATTENTION_STATS;
    return (role >= ATTENTION_DQ && role <= ATTENTION_DV) || role == ATTENTION_DBIAS ||
           role == ATTENTION_ROW_SUMS || role == ATTENTION_DQ_SUMS;
}

static void read_strides(struct draft *draft, enum attention_role role, struct tensor *tensor)
{
    const char *word = attention_role_names[role].strides;
    struct words *words = draft->words;

    if (!words_ok(words) || !tensor_check_size(tensor, words->error))
        return;
    write_packed_strides(tensor, follows_layout(role) && draft->heads_inside, tensor->strides);
    if (!word || !words_value(words, word))
        return;
    if (words_numbers(words, word, 0, MAX_TENSOR_BYTES, MAX_RANK, tensor->strides) !=
        ATTENTION_RANK)
        words_refuse(words, "%s needs four numbers, in the order of %s's sizes", word,
                     tensor->name);
    else if (tensor->dims[3] > 1 && tensor->strides[3] != 1)
        words_refuse(words, "%s must end with 1, since a row's elements have to be adjacent", word);
    if (words_ok(words))
        tensor_check_size(tensor, words->error);
}

/* Adds a tensor with the sizes and the type of `shape`. */
static void add(struct draft *draft, enum attention_role role, struct tensor shape)
{
    struct graph *graph = draft->graph;
    struct operation *operation = &graph->operations[0];
    int index = graph->tensor_count++;

    shape.name = attention_role_names[role].tensor;
    shape.rank = ATTENTION_RANK;
    shape.alignment_bytes = ATTENTION_ALIGNMENT_BYTES;
    shape.is_virtual = role >= ATTENTION_MASKED;
    read_strides(draft, role, &shape);
    graph->tensors[index] = shape;
    if (shape.is_virtual)
        graph->constant_count++;
    else if (is_written(graph, role))
        operation->outputs[operation->output_count++] = index;
    else
        operation->inputs[operation->input_count++] = index;
}

static struct tensor scalar(enum dtype dtype, bool by_value)
{
    return (struct tensor){.dtype = dtype, .dims = {1, 1, 1, 1}, .by_value = by_value};
}

static struct tensor reshaped(struct tensor shape, enum dtype dtype, int64_t last_size)
{
    shape.dtype = dtype;
    shape.dims[3] = last_size;
    return shape;
}

static void check_head_size(struct words *words, const char *word, int64_t size)
{
    if (size == 0 || size % HEAD_SIZE_STEP != 0)
        words_refuse(words, "%s=%.80s: a head size must be a positive multiple of %d", word,
                     words_value(words, word), HEAD_SIZE_STEP);
}

/* Adds q, k, v and o. */
static void add_heads(struct draft *draft)
{
    struct words *words = draft->words;
    struct tensor q = {.dtype = words_dtype(words, "dtype", DTYPES_HALF, DTYPE_BF16)};

    if (words_numbers(words, "q", 0, INT32_MAX, MAX_RANK, q.dims) != ATTENTION_RANK ||
        q.dims[1] == 0)
        words_refuse(words,
                     "q=%.80s needs the batch, one or more heads, the length and the head size, "
                     "as in q=8x12x301x64",
                     words_value(words, "q"));
    check_head_size(words, "q", q.dims[3]);

    struct tensor k = q;
    int64_t v_size = words_number(words, "v_size", 0, INT32_MAX, q.dims[3]);
    k.dims[1] = words_number(words, "kv_heads", 1, INT32_MAX, MAX(q.dims[1], 1));
    k.dims[2] = words_number(words, "kv_length", 0, INT32_MAX, q.dims[2]);
    if (words_value(words, "v_size"))
        check_head_size(words, "v_size", v_size);
    if (q.dims[1] % k.dims[1] != 0)
        words_refuse(words, "kv_heads=%" PRId64 " does not divide q's %" PRId64 " heads", k.dims[1],
                     q.dims[1]);
    add(draft, ATTENTION_Q, q);
    add(draft, ATTENTION_K, k);
    add(draft, ATTENTION_V, reshaped(k, k.dtype, v_size));
    add(draft, ATTENTION_O, reshaped(q, q.dtype, v_size));
}

/* A bias whose rows are all in one place has one row. */
static void settle_bias_rows(struct tensor *bias, int64_t length)
{
    if (length <= 1 || (bias->dims[2] > 1 && bias->strides[2] > 0))
        return;
    bias->dims[2] = 1;
    bias->strides[2] = bias->dims[3];
}

/* Adds the bias and its gradient, if the words have them. */
static void add_bias(struct draft *draft, const struct tensor *scores)
{
    struct words *words = draft->words;
    enum dtype dtype = draft->graph->tensors[ATTENTION_Q].dtype;
    struct tensor bias = {
        .dtype = words_dtype(words, "bias_dtype", DTYPE_BIT(dtype) | DTYPE_BIT(DTYPE_F32), dtype)};
    bool fits = words_numbers(words, "bias", 0, INT32_MAX, MAX_RANK, bias.dims) == ATTENTION_RANK;
    bool has_gradient = words_flag(words, "dbias", false);

    if (!words_value(words, "bias")) {
        if (has_gradient || words_value(words, "bias_dtype"))
            words_refuse(words, "%s needs bias=", has_gradient ? "dbias" : "bias_dtype");
        return;
    }
    for (int d = 0; d < ATTENTION_RANK; d++)
        fits &= bias.dims[d] == scores->dims[d] || (d < 3 && bias.dims[d] == 1);
    if (!fits)
        words_refuse(words,
                     "bias=%.80s needs the sizes of the scores, %" PRId64 "x%" PRId64 "x%" PRId64
                     "x%" PRId64 ", with 1 for any of the first three that it is shared by",
                     words_value(words, "bias"), scores->dims[0], scores->dims[1], scores->dims[2],
                     scores->dims[3]);
    if (has_gradient && bias.dims[2] != scores->dims[2])
        words_refuse(words,
                     "dbias needs a bias with a row for each of q's, since cuDNN writes that many");
    add(draft, ATTENTION_BIAS, bias);
    if (has_gradient)
        add(draft, ATTENTION_DBIAS, bias);
    else if (words_ok(words))
        settle_bias_rows(&draft->graph->tensors[draft->graph->tensor_count - 1], scores->dims[2]);
}

static void add_dropout(struct draft *draft)
{
    struct words *words = draft->words;
    float dropout = words_real(words, "dropout", 0);
    bool is_on_host = words_choice(words, "seed", seed_places, false);

    if (dropout < 0 || dropout >= 1)
        words_refuse(words, "dropout=%.60s is not a probability from 0 to below 1",
                     words_value(words, "dropout"));
    if (dropout == 0 && words_value(words, "seed"))
        words_refuse(words, "seed needs a dropout above 0");
    draft->graph->operations[0].attention.dropout = dropout;
    for (enum attention_role role = ATTENTION_SEED; dropout > 0 && role <= ATTENTION_OFFSET; role++)
        add(draft, role, scalar(DTYPE_I64, is_on_host));
}

/* This is the form that PyTorch uses. */
static enum attention_form default_form(const struct graph *graph)
{
    const struct attention_attributes *attributes = &graph->operations[0].attention;

    if (is_backward(graph))
        return attention_tensor(graph, ATTENTION_DBIAS) ? FORM_DIRECT : FORM_ACCUMULATING;
    return attributes->causal || attributes->dropout > 0 || attention_tensor(graph, ATTENTION_BIAS)
               ? FORM_COMPOSITE
               : FORM_SINGLE;
}

static enum attention_form read_form(struct words *words, const struct graph *graph)
{
    const struct spelling *first = &attention_forms[is_backward(graph) ? FORM_ACCUMULATING : 0];
    const struct spelling possible[] = {first[0], first[1], {0}};
    enum attention_form usual = default_form(graph);
    enum attention_form form = words_choice(words, "form", possible, (int)usual);

    if (form == FORM_SINGLE && usual != form)
        words_refuse(words, "form=single takes no causal mask, bias or dropout");
    if (form == FORM_ACCUMULATING && usual != form)
        words_refuse(words, "form=accumulating gives no dbias");
    return form;
}

static void add_gradients(struct draft *draft)
{
    const struct tensor *tensors = draft->graph->tensors;

    add(draft, ATTENTION_DO, tensors[ATTENTION_O]);
    add(draft, ATTENTION_DQ, tensors[ATTENTION_Q]);
    add(draft, ATTENTION_DK, tensors[ATTENTION_K]);
    add(draft, ATTENTION_DV, tensors[ATTENTION_V]);
}

static void add_scratch_and_constants(struct draft *draft)
{
    const struct attention_attributes *attributes = &draft->graph->operations[0].attention;
    const struct tensor *q = &draft->graph->tensors[ATTENTION_Q];

    if (is_backward(draft->graph))
        add(draft, ATTENTION_ROW_SUMS, reshaped(*q, DTYPE_F32, 1));
    if (attributes->form == FORM_ACCUMULATING)
        add(draft, ATTENTION_DQ_SUMS, reshaped(*q, DTYPE_F32, q->dims[3]));
    if (attributes->causal)
        add(draft, ATTENTION_MASKED, scalar(DTYPE_F32, true));
    if (is_backward(draft->graph))
        add(draft, ATTENTION_KEEP, scalar(DTYPE_F32, true));
    if (attributes->dropout > 0)
        add(draft, ATTENTION_KEEP_SCALE, scalar(DTYPE_F32, true));
}

static void refuse_idle_words(struct words *words, const struct graph *graph)
{
    for (enum attention_role role = ATTENTION_Q; role < ATTENTION_ROLE_COUNT; role++) {
        const struct attention_role_names *names = &attention_role_names[role];
        if (names->strides && words_value(words, names->strides) && !attention_tensor(graph, role))
            words_refuse(words, "%s is given, and the problem has no %s", names->strides,
                         names->tensor);
    }
    if (words_flag(words, "dynamic", false))
        words_refuse(words,
                     "%s cannot be dynamic, since cuDNN's kernel for one length gives wrong values "
                     "at another",
                     words->type);
}

static bool build(struct words *words, const struct problem_type *type, struct graph *graph)
{
    struct draft draft = {words, graph, words_choice(words, "layout", layouts, false)};
    struct operation *operation = &graph->operations[graph->operation_count++];
    const struct tensor *q = &graph->tensors[ATTENTION_Q];

    *operation = (struct operation){.kind = type->kind, .compute = DTYPE_F32};
    operation->attention.causal = words_flag(words, "causal", false);
    graph->full_alignment_bytes = ATTENTION_ALIGNMENT_BYTES;
    add_heads(&draft);

    struct tensor scores = reshaped(*q, DTYPE_F32, graph->tensors[ATTENTION_K].dims[2]);
    scores.name = "scores";
    memset(scores.strides, 0, sizeof scores.strides);
    if (!words_ok(words) || !tensor_check_size(&scores, words->error))
        return false;
    add(&draft, ATTENTION_SCALE, scalar(DTYPE_F32, true));
    if (words_flag(words, "stats", is_backward(graph)))
        add(&draft, ATTENTION_STATS, reshaped(*q, DTYPE_F32, 1));
    if (is_backward(graph))
        add_gradients(&draft);
    add_bias(&draft, &scores);
    add_dropout(&draft);
    operation->attention.form = read_form(words, graph);
    add_scratch_and_constants(&draft);
    refuse_idle_words(words, graph);
    attention_uids_assign(graph);
    return words_ok(words);
}

/* ---- From a graph to words ---- */

static void write_if_other(struct text *text, const char *name, int64_t value, int64_t usual)
{
    if (value != usual)
        text_add(text, " %s=%" PRId64, name, value);
}

static void describe_sizes(const struct graph *graph, struct text *text)
{
    const struct tensor *q = &graph->tensors[ATTENTION_Q];
    const struct tensor *v = &graph->tensors[ATTENTION_V];

    text_add(text, " q=");
    text_add_numbers(text, q->dims, ATTENTION_RANK, 'x');
    write_if_other(text, "kv_heads", v->dims[1], q->dims[1]);
    write_if_other(text, "kv_length", v->dims[2], q->dims[2]);
    write_if_other(text, "v_size", v->dims[3], q->dims[3]);
    text_add(text, " dtype=%s", dtypes[q->dtype].name);
    if (has_heads_inside(graph))
        text_add(text, " layout=%s", spelling_of(layouts, true));
}

static void describe_bias(const struct graph *graph, const struct tensor *bias, struct text *text)
{
    text_add(text, " bias=");
    text_add_numbers(text, bias->dims, ATTENTION_RANK, 'x');
    if (bias->dtype != graph->tensors[ATTENTION_Q].dtype)
        text_add(text, " bias_dtype=%s", dtypes[bias->dtype].name);
    if (attention_tensor(graph, ATTENTION_DBIAS))
        words_write_flag(text, "dbias", true);
}

static void describe_strides(const struct graph *graph, int index, struct text *text)
{
    const char *word = attention_role_names[attention_role_of(graph, index)].strides;
    const int64_t *strides = graph->tensors[index].strides;
    int64_t defaults[MAX_RANK];

    write_default_strides(graph, index, defaults);
    if (!word || memcmp(strides, defaults, ATTENTION_RANK * sizeof *strides) == 0)
        return;
    text_add(text, " %s=", word);
    text_add_numbers(text, strides, ATTENTION_RANK, ',');
}

static void describe(const struct graph *graph, struct text *text)
{
    const struct attention_attributes *attributes = &graph->operations[0].attention;
    const struct tensor *bias = attention_tensor(graph, ATTENTION_BIAS);
    const struct tensor *seed = attention_tensor(graph, ATTENTION_SEED);

    describe_sizes(graph, text);
    if (attributes->causal)
        words_write_flag(text, "causal", true);
    if (bias)
        describe_bias(graph, bias, text);
    if (seed)
        words_write_real(text, "dropout", attributes->dropout);
    if (seed && seed->by_value)
        text_add(text, " seed=%s", spelling_of(seed_places, true));
    if (!is_backward(graph) && attention_tensor(graph, ATTENTION_STATS))
        words_write_flag(text, "stats", true);
    if (attributes->form != default_form(graph))
        text_add(text, " form=%s", spelling_of(attention_forms, (int)attributes->form));
    for (int i = 0; i < graph->tensor_count; i++)
        describe_strides(graph, i, text);
}

#define SHARED_WORDS                                                                             \
    "kv_heads kv_length v_size dtype layout causal bias bias_dtype dropout seed form q_strides " \
    "k_strides v_strides o_strides stats_strides bias_strides uids dynamic"

const struct type_syntax attention_forward_syntax = {
    .required = "q",
    .optional = "stats " SHARED_WORDS,
    .build = build,
    .canonicalize = canonicalize,
    .describe = describe,
};

const struct type_syntax attention_backward_syntax = {
    .required = "q",
    .optional = "dbias " SHARED_WORDS " do_strides dq_strides dk_strides dv_strides dbias_strides",
    .build = build,
    .canonicalize = canonicalize,
    .describe = describe,
};
