#include "proto/types/matmul.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    TRANS_A = 1,
    TRANS_B = 2
};
enum {
    WITH_BIAS = 1,
    WITH_RELU = 2,
    WITH_GELU = 4
};
/* This compute type, f32 that may use TF32, is numbered after those of enum dtype. */
enum {
    COMPUTE_TF32 = DTYPE_COUNT
};

static const struct spelling transpositions[] = {
    {"nn", 0}, {"tn", TRANS_A}, {"nt", TRANS_B}, {"tt", TRANS_A | TRANS_B}, {0},
};
static const struct spelling epilogues[] = {
    {"none", 0},
    {"bias", WITH_BIAS},
    {"relu", WITH_RELU},
    {"gelu", WITH_GELU},
    {"bias_relu", WITH_BIAS | WITH_RELU},
    {"relu_bias", WITH_BIAS | WITH_RELU},
    {"bias_gelu", WITH_BIAS | WITH_GELU},
    {"gelu_bias", WITH_BIAS | WITH_GELU},
    {0},
};
static const char *const leading_words[] = {"lda", "ldb", "ldc"};
static const char *const stride_words[] = {"stride_a", "stride_b", "stride_c"};

/* These are the compute and output types that go with each type of A. The first compute type and
 * `output` are the defaults. */
static const struct precision {
    struct spelling computes[3];
    enum dtype output;
    unsigned outputs;
} precisions[DTYPE_COUNT] = {
    [DTYPE_F16] = {{{"f32", DTYPE_F32}, {"f16", DTYPE_F16}},
                   DTYPE_F16,
                   DTYPE_BIT(DTYPE_F16) | DTYPE_BIT(DTYPE_F32)},
    [DTYPE_BF16] = {{{"f32", DTYPE_F32}}, DTYPE_BF16, DTYPE_BIT(DTYPE_BF16) | DTYPE_BIT(DTYPE_F32)},
    [DTYPE_F32] = {{{"tf32", COMPUTE_TF32}, {"f32", DTYPE_F32}}, DTYPE_F32, DTYPE_BIT(DTYPE_F32)},
    [DTYPE_F64] = {{{"f64", DTYPE_F64}}, DTYPE_F64, DTYPE_BIT(DTYPE_F64)},
    [DTYPE_E4M3] = {{{"f32", DTYPE_F32}}, DTYPE_BF16, DTYPES_UP_TO_F32},
    [DTYPE_E5M2] = {{{"f32", DTYPE_F32}}, DTYPE_BF16, DTYPES_UP_TO_F32},
    [DTYPE_I8] = {{{"i32", DTYPE_I32}}, DTYPE_I32, DTYPE_BIT(DTYPE_I32) | DTYPE_BIT(DTYPE_I8)},
};

static bool is_transposed(const struct graph *graph, int operand)
{
    const struct matmul_attributes *matmul = &graph->operations[0].matmul;

    return (operand == MATMUL_A && matmul->transpose_a) ||
           (operand == MATMUL_B && matmul->transpose_b);
}

struct blas_matrix matmul_matrix(const struct graph *graph, int operand)
{
    const struct tensor *tensor = &graph->tensors[operand];
    int outer = is_transposed(graph, operand) ? 2 : 1;

    return (struct blas_matrix){
        .rows = tensor->dims[3 - outer],
        .columns = tensor->dims[outer],
        .leading = tensor->strides[outer],
        .batch = tensor->dims[0],
        .batch_stride = tensor->strides[0],
    };
}

bool matmul_takes_scales(const struct graph *graph)
{
    return DTYPE_BIT(graph->tensors[MATMUL_A].dtype) & DTYPES_FP8;
}

/* Returns the type that cuBLASLt takes for a bias. */
static enum dtype bias_dtype(enum dtype input, enum dtype output)
{
    if (output == DTYPE_F32 && (DTYPE_BIT(input) & DTYPES_FP8))
        return DTYPE_BF16;
    return output == DTYPE_I8 ? DTYPE_F32 : output;
}

static void read_strides(struct words *words, struct graph *graph, int operand)
{
    struct tensor *tensor = &graph->tensors[operand];
    struct blas_matrix matrix = matmul_matrix(graph, operand);
    int outer = is_transposed(graph, operand) ? 2 : 1;
    int64_t leading =
        words_number(words, leading_words[operand], 1, MAX_DIMENSION, MAX(matrix.rows, 1));

    if (leading < matrix.rows)
        words_refuse(words,
                     "%s=%" PRId64 " is less than the %" PRId64 " rows that %c has in memory",
                     leading_words[operand], leading, matrix.rows, 'A' + operand);
    tensor->strides[outer] = leading;
    tensor->strides[3 - outer] = 1;
    if (!words_ok(words) || !tensor_check_size(tensor, words->error))
        return;
    int64_t packed = leading * matrix.columns;
    int64_t given = words_number(words, stride_words[operand], 0, MAX_TENSOR_BYTES, packed);
    tensor->strides[0] = matrix.batch > 1 ? given : packed;
}

static int add_tensor(struct graph *graph, const char *name, enum dtype dtype, int64_t batch,
                      int64_t rows, int64_t columns)
{
    graph->tensors[graph->tensor_count] =
        (struct tensor){name, .uid = graph->tensor_count == MATMUL_BIAS ? 'v' : *name,
                        .dtype = dtype, .rank = 3, .dims = {batch, rows, columns}};
    return graph->tensor_count++;
}

/* Puts `kind` between the last operation and C. */
static void add_epilogue_step(struct graph *graph, enum operation_kind kind)
{
    struct operation *last = &graph->operations[graph->operation_count - 1];
    int index = graph->tensor_count++;
    struct tensor *between = &graph->tensors[index];

    *between = graph->tensors[MATMUL_C];
    between->uid = 'p' + graph->operation_count;
    between->dtype = last->compute;
    between->is_virtual = true;
    tensor_packed_strides(between, false, between->strides);
    last->outputs[0] = index;
    graph->operations[graph->operation_count++] = (struct operation){
        .kind = kind,
        .input_count = kind == OP_ADD ? 2 : 1,
        .inputs = {index, kind == OP_ADD ? MATMUL_BIAS : 0},
        .output_count = 1,
        .outputs = {MATMUL_C},
        .factors = {1, 1},
        .compute = last->compute == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32,
    };
}

static void add_epilogue(struct graph *graph, int epilogue)
{
    const struct tensor *c = &graph->tensors[MATMUL_C];

    if (epilogue & WITH_BIAS) {
        struct tensor *bias = &graph->tensors[MATMUL_BIAS];
        add_tensor(graph, "bias", bias_dtype(graph->tensors[MATMUL_A].dtype, c->dtype), 1, 1,
                   c->dims[2]);
        tensor_packed_strides(bias, false, bias->strides);
        add_epilogue_step(graph, OP_ADD);
    }
    if (epilogue & (WITH_RELU | WITH_GELU))
        add_epilogue_step(graph, epilogue & WITH_RELU ? OP_RELU : OP_GELU);
}

static bool build(struct words *words, const struct problem_type *type, struct graph *graph)
{
    int64_t m = words_number(words, "m", 0, MAX_DIMENSION, 0);
    int64_t n = words_number(words, "n", 0, MAX_DIMENSION, 0);
    int64_t k = words_number(words, "k", 0, MAX_DIMENSION, 0);
    int64_t batch = words_number(words, "batch", 0, MAX_DIMENSION, 1);
    int trans = words_choice(words, "trans", transpositions, 0);
    int epilogue = words_choice(words, "epilogue", epilogues, 0);
    enum dtype a =
        words_dtype(words, "dtype", DTYPES_FLOAT | DTYPES_FP8 | DTYPE_BIT(DTYPE_I8), DTYPE_F32);
    const struct precision *precision = &precisions[a];
    enum dtype b =
        words_dtype(words, "b_dtype", DTYPE_BIT(a) & DTYPES_FP8 ? DTYPES_FP8 : DTYPE_BIT(a), a);
    enum dtype c = words_dtype(words, "out_dtype", precision->outputs, precision->output);
    int compute = words_choice(words, "compute", precision->computes, precision->computes[0].value);

    add_tensor(graph, "a", a, batch, k, m);
    add_tensor(graph, "b", b, batch, n, k);
    add_tensor(graph, "c", c, batch, n, m);
    graph->operations[graph->operation_count++] = (struct operation){
        .kind = type->kind,
        .input_count = 2,
        .inputs = {MATMUL_B, MATMUL_A},
        .output_count = 1,
        .outputs = {MATMUL_C},
        .compute = compute == COMPUTE_TF32 ? DTYPE_F32 : (enum dtype)compute,
        .matmul = {trans & TRANS_A, trans & TRANS_B, compute == COMPUTE_TF32},
    };
    for (int operand = MATMUL_A; operand <= MATMUL_C; operand++)
        read_strides(words, graph, operand);
    if (!words_ok(words))
        return false;
    add_epilogue(graph, epilogue);
    words_alignment(words, CUBLASLT_ALIGNMENT_CAP, graph);
    return words_ok(words);
}

static void describe_precision(const struct graph *graph, struct text *text)
{
    const struct operation *product = &graph->operations[0];
    enum dtype a = graph->tensors[MATMUL_A].dtype;
    enum dtype b = graph->tensors[MATMUL_B].dtype;
    enum dtype c = graph->tensors[MATMUL_C].dtype;
    int compute = product->matmul.allow_tf32 ? COMPUTE_TF32 : (int)product->compute;

    text_add(text, " dtype=%s", dtypes[a].name);
    if (b != a)
        text_add(text, " b_dtype=%s", dtypes[b].name);
    if (c != precisions[a].output)
        text_add(text, " out_dtype=%s", dtypes[c].name);
    if (compute != precisions[a].computes[0].value)
        text_add(text, " compute=%s", spelling_of(precisions[a].computes, compute));
}

void matmul_write_form(const struct graph *graph, struct text *text)
{
    const struct matmul_attributes *matmul = &graph->operations[0].matmul;
    int trans = (matmul->transpose_a ? TRANS_A : 0) | (matmul->transpose_b ? TRANS_B : 0);
    int epilogue = (graph_has_operation(graph, OP_ADD) ? WITH_BIAS : 0) |
                   (graph_has_operation(graph, OP_RELU) ? WITH_RELU : 0) |
                   (graph_has_operation(graph, OP_GELU) ? WITH_GELU : 0);

    text_add(text, " trans=%s", spelling_of(transpositions, trans));
    describe_precision(graph, text);
    if (epilogue)
        text_add(text, " epilogue=%s", spelling_of(epilogues, epilogue));
}

static void describe(const struct graph *graph, struct text *text)
{
    struct blas_matrix c = matmul_matrix(graph, MATMUL_C);

    text_add(text, " m=%" PRId64 " n=%" PRId64 " k=%" PRId64, c.rows, c.columns,
             graph->tensors[MATMUL_A].dims[1]);
    matmul_write_form(graph, text);
    if (c.batch != 1)
        text_add(text, " batch=%" PRId64, c.batch);
    for (int operand = MATMUL_A; operand <= MATMUL_C; operand++) {
        struct blas_matrix matrix = matmul_matrix(graph, operand);
        if (matrix.leading != MAX(matrix.rows, 1))
            text_add(text, " %s=%" PRId64, leading_words[operand], matrix.leading);
        if (matrix.batch_stride != matrix.leading * matrix.columns)
            text_add(text, " %s=%" PRId64, stride_words[operand], matrix.batch_stride);
    }
    words_write_alignment(text, graph);
}

const struct type_syntax matmul_syntax = {
    .required = "m n k",
    .optional = "trans dtype b_dtype out_dtype compute epilogue batch lda ldb ldc stride_a "
                "stride_b stride_c align",
    .build = build,
    .describe = describe,
    .fills_empty_sums = true,
};
