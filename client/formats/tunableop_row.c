#include "client/formats/tunableop_row.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/problem/lt_product.h"

/* Queries, keys and values may share one tensor. */
#define MOST_TENSORS_SIDE_BY_SIDE 3

enum kind {
    PLAIN,
    WITH_BIAS,
    BATCHED,
    SCALED,
    KIND_COUNT
};

static const char *const kind_names[KIND_COUNT] = {
    "Gemm" TUNABLEOP_MARK, "GemmAndBias" TUNABLEOP_MARK, "GemmStridedBatched" TUNABLEOP_MARK,
    "ScaledGemm" TUNABLEOP_MARK};

static const struct type {
    const char *name;
    const char *dtype;
    const char *compute;
} types[] = {
    {"Half", "f16", "f32"},         {"BFloat16", "bf16", "f32"}, {"float", "f32", "f32"},
    {"tf32", "f32", "tf32"},        {"double", "f64", "f64"},    {"Float8_e4m3fn", "e4m3", "f32"},
    {"Float8_e5m2", "e5m2", "f32"},
};

/* What has been read of a row. */
struct reading {
    const struct tunableop_row *row;
    enum kind kind;
    struct lt_product product;
    bool has_bias;
    bool states_bias;
    const char *activation; /* or NULL */
};

/* ---- Stepping through a signature ---- */

/* Steps over `part` if the text starts with it. */
static bool take(const char **text, const char *part)
{
    bool found = strncasecmp(*text, part, strlen(part)) == 0;

    *text += found ? strlen(part) : 0;
    return found;
}

/* Likewise, but only if that is a whole value. */
static bool take_value(const char **text, const char *value)
{
    const char *rest = *text;
    bool found = take(&rest, value) && (*rest == '\0' || *rest == '_');

    *text = found ? rest : *text;
    return found;
}

static const struct type *take_type(const char **text)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (take_value(text, types[i].name))
            return &types[i];
    return NULL;
}

static bool take_numbers(const char **text, int count, int64_t *numbers)
{
    for (int i = 0; i < count; i++) {
        char *end;
        if (!take(text, "_") || !isdigit((unsigned char)**text))
            return false;
        numbers[i] = strtoll(*text, &end, 10);
        *text = end;
    }
    return true;
}

/* ---- The operation ---- */

static bool read_types(const char **text, struct reading *reading)
{
    struct lt_product *product = &reading->product;
    const struct type *type = NULL;

    for (int i = MATMUL_A; i < LT_MATRICES; i++) {
        bool is_given = i == MATMUL_A || (reading->kind == SCALED && i != LT_D);
        if (is_given && !((type = take_type(text)) && take(text, "_")))
            return false;
        product->dtypes[i] = type->dtype;
        product->compute = i == MATMUL_A ? type->compute : product->compute;
        product->alignments[i] = CUBLASLT_ALIGNMENT_CAP;
    }
    return true;
}

static bool read_operation(struct reading *reading, struct error *error)
{
    const char *operation = reading->row->operation;
    const char *text = operation;

    while (!take(&text, kind_names[reading->kind]))
        if (++reading->kind == KIND_COUNT)
            return fail(error, STATUS_UNSUPPORTED, "%s is not a known operation", operation);
    if (!read_types(&text, reading))
        return fail(error, STATUS_UNSUPPORTED, "%s has a type that no matmul problem has",
                    operation);
    if (strspn(text, "ntNT") != 2 || text[2])
        return fail(error, STATUS_INVALID, "%s does not end in NN, NT, TN or TT", operation);
    for (int i = MATMUL_A; i <= MATMUL_B; i++)
        reading->product.trans[i] = (char)tolower(text[i]);
    reading->has_bias = reading->kind == WITH_BIAS;
    return true;
}

/* ---- The sizes ---- */

static int64_t saturated_product(int64_t a, int64_t b)
{
    int64_t product;

    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

/* Most rows do not state it. A leading dimension that spans the whole batch is that of attention's
 * heads, which lie side by side. Any other matrices follow one another. */
static int64_t batch_stride_of(const struct reading *reading, int index)
{
    static const char *const labels[] = {" stride_a:", " stride_b:", " stride_c:"};
    const struct blas_matrix *matrix = &reading->product.matrices[index];
    const char *stated = strstr(reading->row->blas_parameters, labels[index]);
    int64_t width = saturated_product(matrix->rows, matrix->batch);

    if (matrix->batch == 1)
        return 0;
    if (stated)
        return strtoll(stated + strlen(labels[index]), NULL, 10);
    for (int64_t count = 1; count <= MOST_TENSORS_SIDE_BY_SIDE; count++)
        if (matrix->leading == saturated_product(width, count))
            return matrix->rows;
    return saturated_product(matrix->leading, matrix->columns);
}

/* `leading` is NULL if the row has none. That of a single column addresses nothing, and PyTorch
 * gives cuBLAS the packed value in its place. */
static void set_matrices(struct reading *reading, const int64_t *mnk, int64_t batch,
                         const int64_t *leading)
{
    const int64_t sizes[][2] = {{mnk[0], mnk[2]}, {mnk[2], mnk[1]}, {mnk[0], mnk[1]}};
    struct blas_matrix *matrices = reading->product.matrices;

    for (int i = MATMUL_A; i <= MATMUL_C; i++) {
        bool swaps = i != MATMUL_C && reading->product.trans[i] == 't';
        int64_t rows = sizes[i][swaps];
        int64_t columns = sizes[i][!swaps];
        matrices[i] = (struct blas_matrix){
            rows, columns, leading && columns > 1 ? leading[i] : rows, .batch = batch};
        matrices[i].batch_stride = batch_stride_of(reading, i);
    }
    matrices[LT_D] = matrices[MATMUL_C];
}

static bool take_sizes(const char **text, struct reading *reading)
{
    const char trans[] = {reading->product.trans[0], reading->product.trans[1], '\0'};
    int64_t mnk[3];
    int64_t leading[3];
    int64_t batch = 1;

    if (!take(text, trans) || !take_numbers(text, 3, mnk) ||
        (reading->kind == BATCHED && !(take(text, "_B") && take_numbers(text, 1, &batch))))
        return false;
    bool has_leading = take(text, "_ld");
    if (has_leading && !take_numbers(text, 3, leading))
        return false;
    set_matrices(reading, mnk, batch, has_leading ? leading : NULL);
    return true;
}

/* ---- The labelled parts ---- */

/* These say nothing that a problem lacks if they have the usual value. */
static const struct usual_part {
    const char *label;
    const char *usual; /* NULL if every value says more */
    const char *otherwise;
} usual_parts[] = {
    {"_rw_", "0", "a scale for each row"},
    {"_ast_", "0", "a scale for each row or block"},
    {"_bst_", "0", "a scale for each row or block"},
    {"_as_", "Float", "a scale for each block"},
    {"_bs_", "Float", "a scale for each block"},
    {"_swz_", NULL, "a scale for each block"},
    {"_dscale_", "0", "a scale for its output"},
    {"_fast_", "0", "fast accumulation"},
    {"_compute_", NULL, "emulated arithmetic"},
};

static bool take_bias(const char **text, struct reading *reading)
{
    const struct type *type = take_type(text);

    reading->states_bias = true;
    reading->has_bias = type;
    reading->product.bias_dtype = type ? type->dtype : NULL;
    return type || take_value(text, "None");
}

static bool take_activation(const char **text, struct reading *reading)
{
    reading->activation = take_value(text, "RELU")   ? "relu"
                          : take_value(text, "GELU") ? "gelu"
                                                     : NULL;
    return reading->activation;
}

/* A CUDA build repeats the types of the operation's name. */
static bool take_repeated_type(const char **text, const struct reading *reading)
{
    static const char *const labels[] = {"_a_", "_b_", "_c_"};

    for (int i = MATMUL_A; i <= MATMUL_C; i++) {
        if (take(text, labels[i])) {
            const struct type *type = take_type(text);
            return type && strcmp(type->dtype, reading->product.dtypes[i]) == 0;
        }
    }
    return false;
}

static bool read_part(const char **text, struct reading *reading, struct error *error)
{
    const char *start = *text;

    for (const struct usual_part *part = usual_parts; part < usual_parts + COUNT_OF(usual_parts);
         part++)
        if (take(text, part->label) && **text)
            return (part->usual && take_value(text, part->usual)) ||
                   fail(error, STATUS_UNSUPPORTED, "no problem has %s", part->otherwise);
    return (take(text, "_bias_")  ? take_bias(text, reading)
            : take(text, "_act_") ? take_activation(text, reading)
                                  : take_repeated_type(text, reading)) ||
           fail(error, STATUS_UNSUPPORTED, "the signature's part '%.60s' is not known", start);
}

static bool read_signature(struct reading *reading, struct error *error)
{
    const char *signature = reading->row->signature;
    const char *text = signature;

    if (strchr(signature, '*'))
        return fail(error, STATUS_UNSUPPORTED, "%s has a * where a problem needs a size",
                    signature);
    if (!take_sizes(&text, reading))
        return fail(error, STATUS_INVALID, "'%s' is not a signature such as %.2s_M_N_K%s_ld_A_B_C",
                    signature, reading->product.trans, reading->kind == BATCHED ? "_B_BATCH" : "");
    bool must_state_bias = *text && reading->kind == SCALED;
    while (*text)
        if (!read_part(&text, reading, error))
            return false;
    return reading->states_bias || !must_state_bias ||
           fail(error, STATUS_INVALID, "the signature lacks its _bias_, so it was cut short");
}

bool tunableop_row_line(const struct tunableop_row *row, struct problem_text *line,
                        struct error *error)
{
    struct reading reading = {.row = row};
    struct problem problem;
    char epilogue[16];

    if (!read_operation(&reading, error) || !read_signature(&reading, error))
        return false;
    const char *plain = reading.has_bias ? "bias" : "none";
    snprintf(epilogue, sizeof epilogue, "%s%s",
             reading.has_bias && reading.activation ? "bias_" : "",
             reading.activation ? reading.activation : plain);
    reading.product.epilogue = epilogue;
    reading.product.bias_alignment = reading.has_bias ? CUBLASLT_ALIGNMENT_CAP : 0;
    return lt_product_line(&reading.product, line, &problem, error);
}
