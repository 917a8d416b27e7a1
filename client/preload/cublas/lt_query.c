#include "client/preload/cublas/lt_query.h"

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "client/preload/core/settings.h"
#include "client/preload/cublas/lt_defaults.h"
#include "proto/problem/lt_product.h"

static void read_layout(const struct vendor *vendor, cublasLtMatrixLayout_t given,
                        struct lt_layout *layout)
{
#define READ(name, bytes) \
    lt_attribute(vendor, LT_LAYOUT, given, CUBLASLT_MATRIX_LAYOUT_##name, bytes)
    layout->type = READ(TYPE, 4);
    layout->rows = READ(ROWS, 8);
    layout->columns = READ(COLS, 8);
    layout->leading = READ(LD, 8);
    layout->batch = READ(BATCH_COUNT, 4);
    layout->batch_stride = layout->batch != 1 ? READ(STRIDED_BATCH_OFFSET, 8) : 0;
#undef READ
}

static void read_operation(const struct vendor *vendor, cublasLtMatmulDesc_t given,
                           struct lt_query *query)
{
#define READ(name, bytes) \
    lt_attribute(vendor, LT_OPERATION, given, CUBLASLT_MATMUL_DESC_##name, bytes)
    query->compute = READ(COMPUTE_TYPE, 4);
    query->scale_type = READ(SCALE_TYPE, 4);
    query->transpose_a = READ(TRANSA, 4);
    query->transpose_b = READ(TRANSB, 4);
    query->epilogue = READ(EPILOGUE, 4);
    if (query->epilogue & CUBLASLT_EPILOGUE_BIAS) {
        int64_t address = READ(BIAS_POINTER, 8) | CUBLASLT_ALIGNMENT_CAP;
        query->bias_alignment = address & -address;
        query->bias_type = (int32_t)READ(BIAS_DATA_TYPE, 4);
    }
#undef READ
}

static void read_preference(const struct vendor *vendor, cublasLtMatmulPreference_t given,
                            struct lt_query *query)
{
#define READ(name, bytes) \
    lt_attribute(vendor, LT_PREFERENCE, given, CUBLASLT_MATMUL_PREF_##name, bytes)
    query->workspace_bytes = READ(MAX_WORKSPACE_BYTES, 8);
    query->reductions = READ(REDUCTION_SCHEME_MASK, 4);
    query->alignments[0] = READ(MIN_ALIGNMENT_A_BYTES, 4);
    query->alignments[1] = READ(MIN_ALIGNMENT_B_BYTES, 4);
    query->alignments[2] = READ(MIN_ALIGNMENT_C_BYTES, 4);
    query->alignments[3] = READ(MIN_ALIGNMENT_D_BYTES, 4);
#undef READ
}

void lt_query_read(enum hook hook, const struct vendor *vendor,
                   const struct lt_arguments *arguments, struct lt_query *query)
{
    bool plain = !state_get()->emulates_products &&
                 lt_has_defaults(hook, vendor, LT_OPERATION, arguments->operation) &&
                 lt_has_defaults(hook, vendor, LT_PREFERENCE, arguments->preference);

    *query = (struct lt_query){.library = hook};
    read_operation(vendor, arguments->operation, query);
    read_preference(vendor, arguments->preference, query);
    for (size_t i = 0; plain && i < COUNT_OF(query->layouts); i++) {
        if (i > 0 && arguments->layouts[i] == arguments->layouts[i - 1]) {
            query->layouts[i] = query->layouts[i - 1];
            continue;
        }
        read_layout(vendor, arguments->layouts[i], &query->layouts[i]);
        plain = lt_has_defaults(hook, vendor, LT_LAYOUT, arguments->layouts[i]);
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
        return fail(
            error, STATUS_UNSUPPORTED,
            "the product has a setting, such as scaling, emulation or row-major order, that no "
            "problem has");
    if (!lt_product_line(&product, line, &problem, error))
        return false;
    return query->scale_type == lt_dtype(lt_scale_dtype(&problem.graph)) ||
           fail(error, STATUS_UNSUPPORTED, "the product's scale type differs from a problem's");
}
