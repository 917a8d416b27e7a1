#include "client/preload/lt_query.h"

#include "client/gpu/cublaslt.h"
#include "proto/lt_product.h"

/* By number, since CUDA 12's header lacks the name. */
#define LAYOUT_BATCH_MODE 8

/* CUDA's hosts are little-endian, so a narrower attribute is the start of an int64_t. One that this
 * version lacks reads as 0. */
#define READER(function, getter, object_type, name_type)                               \
    static int64_t function(const struct vendor *vendor, object_type object, int name, \
                            size_t bytes)                                              \
    {                                                                                  \
        int64_t value = 0;                                                             \
        size_t written;                                                                \
        vendor->getter(object, (name_type)name, &value, bytes, &written);              \
        return value;                                                                  \
    }
READER(of_operation, cublasLtMatmulDescGetAttribute, cublasLtMatmulDesc_t,
       cublasLtMatmulDescAttributes_t)
READER(of_layout, cublasLtMatrixLayoutGetAttribute, cublasLtMatrixLayout_t,
       cublasLtMatrixLayoutAttribute_t)
READER(of_preference, cublasLtMatmulPreferenceGetAttribute, cublasLtMatmulPreference_t,
       cublasLtMatmulPreferenceAttributes_t)

struct default_value {
    int name;
    size_t bytes;
    int64_t value;
};

/* The rest matter only with one of these, or with an epilogue or a compute type that is refused. */
static const struct default_value operation_defaults[] = {
    {CUBLASLT_MATMUL_DESC_POINTER_MODE, 4, CUBLASLT_POINTER_MODE_HOST},
    {CUBLASLT_MATMUL_DESC_TRANSC, 4, CUBLAS_OP_N},
    {CUBLASLT_MATMUL_DESC_FILL_MODE, 4, CUBLAS_FILL_MODE_FULL},
    {CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, 8, 0},
    {CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, 4, 0},
    {CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, 8, 0},
    {CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, 8, 0},
    {CUBLASLT_MATMUL_DESC_C_SCALE_POINTER, 8, 0},
    {CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, 8, 0},
    {CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, 8, 0},
    {CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1, 0},
};
static const struct default_value preference_defaults[] = {
    {CUBLASLT_MATMUL_PREF_SEARCH_MODE, 4, CUBLASLT_SEARCH_BEST_FIT},
    {CUBLASLT_MATMUL_PREF_MAX_WAVES_COUNT, 4, 0},
    {CUBLASLT_MATMUL_PREF_IMPL_MASK, 8, -1},
};

static bool read_layout(const struct vendor *vendor, cublasLtMatrixLayout_t given,
                        struct lt_layout *layout)
{
    layout->type = of_layout(vendor, given, CUBLASLT_MATRIX_LAYOUT_TYPE, 4);
    layout->rows = of_layout(vendor, given, CUBLASLT_MATRIX_LAYOUT_ROWS, 8);
    layout->columns = of_layout(vendor, given, CUBLASLT_MATRIX_LAYOUT_COLS, 8);
    layout->leading = of_layout(vendor, given, CUBLASLT_MATRIX_LAYOUT_LD, 8);
    layout->batch = of_layout(vendor, given, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 4);
    if (layout->batch != 1) {
        layout->batch_stride =
            of_layout(vendor, given, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 8);
        if (of_layout(vendor, given, LAYOUT_BATCH_MODE, 4) != 0)
            return false;
    }
    return of_layout(vendor, given, CUBLASLT_MATRIX_LAYOUT_ORDER, 4) == CUBLASLT_ORDER_COL;
}

static bool read_operation(const struct vendor *vendor, cublasLtMatmulDesc_t given,
                           struct lt_query *query)
{
    query->compute = of_operation(vendor, given, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, 4);
    query->scale_type = of_operation(vendor, given, CUBLASLT_MATMUL_DESC_SCALE_TYPE, 4);
    query->transpose_a = of_operation(vendor, given, CUBLASLT_MATMUL_DESC_TRANSA, 4);
    query->transpose_b = of_operation(vendor, given, CUBLASLT_MATMUL_DESC_TRANSB, 4);
    query->epilogue = of_operation(vendor, given, CUBLASLT_MATMUL_DESC_EPILOGUE, 4);
    if (query->epilogue & CUBLASLT_EPILOGUE_BIAS) {
        int64_t address = of_operation(vendor, given, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8) |
                          CUBLASLT_ALIGNMENT_CAP;
        query->bias_alignment = address & -address;
        query->bias_type =
            (int32_t)of_operation(vendor, given, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, 4);
    }
    for (size_t i = 0; i < COUNT_OF(operation_defaults); i++) {
        const struct default_value *d = &operation_defaults[i];
        if (of_operation(vendor, given, d->name, d->bytes) != d->value)
            return false;
    }
    return true;
}

static bool read_preference(const struct vendor *vendor, cublasLtMatmulPreference_t given,
                            struct lt_query *query)
{
    query->workspace_bytes =
        of_preference(vendor, given, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 8);
    query->reductions = of_preference(vendor, given, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 4);
    for (int i = 0; i < (int)COUNT_OF(query->alignments); i++)
        query->alignments[i] =
            of_preference(vendor, given, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, 4);
    for (size_t i = 0; i < COUNT_OF(preference_defaults); i++) {
        const struct default_value *d = &preference_defaults[i];
        if (of_preference(vendor, given, d->name, d->bytes) != d->value)
            return false;
    }
    return true;
}

void lt_query_read(const struct vendor *vendor, const struct lt_arguments *arguments,
                   struct lt_query *query)
{
    *query = (struct lt_query){0};
    bool plain = read_operation(vendor, arguments->operation, query) &&
                 read_preference(vendor, arguments->preference, query);

    for (size_t i = 0; plain && i < COUNT_OF(query->layouts); i++) {
        if (i > 0 && arguments->layouts[i] == arguments->layouts[i - 1])
            query->layouts[i] = query->layouts[i - 1];
        else
            plain = read_layout(vendor, arguments->layouts[i], &query->layouts[i]);
    }
    query->has_other_settings = !plain;
}

/* What no problem has is spelled so that reading the line refuses it. */
static const char *dtype_name(int64_t type)
{
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (lt_dtype((enum dtype)dtype) == type)
            return dtypes[dtype].name;
    return "other";
}

static const char *name_of(const struct spelling *spellings, int64_t value)
{
    while (spellings[1].name && spellings->value != value)
        spellings++;
    return spellings->name;
}

static struct lt_product product_of(const struct lt_query *q)
{
    static const struct spelling computes[] = {{"f16", CUBLAS_COMPUTE_16F},
                                               {"f32", CUBLAS_COMPUTE_32F},
                                               {"tf32", CUBLAS_COMPUTE_32F_FAST_TF32},
                                               {"f64", CUBLAS_COMPUTE_64F},
                                               {"i32", CUBLAS_COMPUTE_32I},
                                               {"other", 0},
                                               {0}};
    static const struct spelling epilogues[] = {{"none", CUBLASLT_EPILOGUE_DEFAULT},
                                                {"bias", CUBLASLT_EPILOGUE_BIAS},
                                                {"relu", CUBLASLT_EPILOGUE_RELU},
                                                {"gelu", CUBLASLT_EPILOGUE_GELU},
                                                {"bias_relu", CUBLASLT_EPILOGUE_RELU_BIAS},
                                                {"bias_gelu", CUBLASLT_EPILOGUE_GELU_BIAS},
                                                {"other", 0},
                                                {0}};
    static const struct spelling transpositions[] = {
        {"n", CUBLAS_OP_N}, {"t", CUBLAS_OP_T}, {"c", 0}, {0}};
    struct lt_product product = {
        .trans = {*name_of(transpositions, q->transpose_a),
                  *name_of(transpositions, q->transpose_b)},
        .compute = name_of(computes, q->compute),
        .epilogue = name_of(epilogues, q->epilogue),
        .bias_dtype = q->bias_type == -1 ? NULL : dtype_name(q->bias_type),
        .bias_alignment = q->bias_alignment,
    };

    for (int i = 0; i < LT_MATRICES; i++) {
        const struct lt_layout *l = &q->layouts[i];
        product.matrices[i] =
            (struct blas_matrix){l->rows, l->columns, l->leading, l->batch, l->batch_stride};
        product.dtypes[i] = dtype_name(l->type);
        product.alignments[i] = q->alignments[i];
    }
    return product;
}

bool lt_query_line(const struct lt_query *query, struct problem_text *line, struct error *error)
{
    struct lt_product product = product_of(query);
    struct problem problem;

    if (query->has_other_settings)
        return fail(error, STATUS_UNSUPPORTED,
                    "the product has a setting, such as scale pointers or row-major order, that no "
                    "problem has");
    if (!lt_product_line(&product, line, &problem, error))
        return false;
    return query->scale_type == lt_dtype(lt_scale_dtype(&problem.graph)) ||
           fail(error, STATUS_UNSUPPORTED, "the product's scale type differs from a problem's");
}
