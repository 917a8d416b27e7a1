#include "client/preload/cublas/lt_query.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/gpu/families/cublaslt/cublaslt.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/core/settings.h"
#include "client/preload/cublas/lt_fingerprint.h"
#include "proto/problem/lt_product.h"

#define NAMES_TRIED 128 /* cuBLASLt 13.11 has none past 41 */
#define MAX_VALUE_BYTES 64
#define RECENT_QUERIES 1024
#define BIT(name) (UINT64_C(1) << (name))

/* A layout's attributes from CUBLASLT_GROUPED_MATRIX_LAYOUT_ROWS_ARRAY to _LD_ARRAY_INTEGER_WIDTH,
 * which only newer headers have. The library leaves them unset in a layout of the older size. */
#define GROUPED_LAYOUT (BIT(14) - BIT(9))

/* These attributes are part of a query, and are read one by one below. */
static const uint64_t in_problem[LT_OBJECT_COUNT] = {
    [LT_OPERATION] = BIT(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) | BIT(CUBLASLT_MATMUL_DESC_SCALE_TYPE) |
                     BIT(CUBLASLT_MATMUL_DESC_TRANSA) | BIT(CUBLASLT_MATMUL_DESC_TRANSB) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE) | BIT(CUBLASLT_MATMUL_DESC_BIAS_POINTER) |
                     BIT(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE) |
                     BIT(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER) |
                     BIT(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER),
    [LT_LAYOUT] = BIT(CUBLASLT_MATRIX_LAYOUT_TYPE) | BIT(CUBLASLT_MATRIX_LAYOUT_ROWS) |
                  BIT(CUBLASLT_MATRIX_LAYOUT_COLS) | BIT(CUBLASLT_MATRIX_LAYOUT_LD) |
                  BIT(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) | BIT(CUBLASLT_MATRIX_LAYOUT_ORDER) |
                  BIT(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET),
    [LT_PREFERENCE] = BIT(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) |
                      BIT(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) |
                      BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES) |
                      BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES) |
                      BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES) |
                      BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES),
};

/* These have no effect without an epilogue, a pointer mode, a batch mode or a type that no problem
 * has. */
static const uint64_t without_effect[LT_OBJECT_COUNT] = {
    [LT_OPERATION] = BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER) |
                     BIT(CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE),
    [LT_LAYOUT] = BIT(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET) | GROUPED_LAYOUT,
};

struct default_list {
    size_t count;
    struct default_value {
        int name;
        size_t bytes;
        uint8_t value[MAX_VALUE_BYTES];
    } items[NAMES_TRIED];
};

/* The other attributes of one kind of object, by whether the fingerprint covers them. */
struct defaults {
    struct default_list inside, outside;
};

enum comparison {
    IS_DEFAULT,
    DIFFERS,
    IS_ABSENT /* the object was made for an older header */
};

/* Reads an attribute, or with NULL for `value` only its size. */
static bool get(const struct vendor *vendor, enum lt_object kind, void *object, int name,
                void *value, size_t *bytes)
{
    size_t room = *bytes;

    return (kind == LT_OPERATION
                ? vendor->cublasLtMatmulDescGetAttribute(object, name, value, room, bytes)
            : kind == LT_LAYOUT
                ? vendor->cublasLtMatrixLayoutGetAttribute(object, name, value, room, bytes)
                : vendor->cublasLtMatmulPreferenceGetAttribute(object, name, value, room, bytes)) ==
           CUBLAS_STATUS_SUCCESS;
}

/* Returns an attribute of up to 8 bytes. CUDA's hosts are little-endian, so a narrower attribute is
 * the start of an int64_t. */
static int64_t read_attribute(const struct vendor *vendor, enum lt_object kind, void *object,
                              int name, size_t bytes)
{
    int64_t value = 0;

    get(vendor, kind, object, name, &value, &bytes);
    return value;
}

static enum comparison compare(const struct vendor *vendor, enum lt_object kind, void *object,
                               const struct default_value *item)
{
    uint8_t value[MAX_VALUE_BYTES];
    size_t bytes = item->bytes;

    if (!get(vendor, kind, object, item->name, value, &bytes))
        return IS_ABSENT;
    return memcmp(value, item->value, item->bytes) == 0 ? IS_DEFAULT : DIFFERS;
}

static void read_defaults(const struct vendor *vendor, enum lt_object kind, void *object,
                          struct defaults *defaults)
{
    uint64_t probe[LT_MOST_WORDS];

    lt_fingerprint_make_probe(vendor, kind, probe);
    for (int name = 0; name < NAMES_TRIED; name++) {
        struct default_value item = {.name = name};
        if ((name < 64 && ((in_problem[kind] | without_effect[kind]) & BIT(name))) ||
            !get(vendor, kind, object, name, NULL, &item.bytes) || item.bytes > MAX_VALUE_BYTES ||
            !get(vendor, kind, object, name, item.value, &item.bytes))
            continue;
        struct default_list *list = compare(vendor, kind, probe, &item) == IS_DEFAULT
                                        ? &defaults->inside
                                        : &defaults->outside;
        list->items[list->count++] = item;
    }
}

/* Returns the defaults of each kind of object, in one allocation, or NULL if out of memory. */
static struct defaults *find_defaults(const struct vendor *vendor)
{
    cublasLtMatmulDesc_t operation = NULL;
    cublasLtMatrixLayout_t layout = NULL;
    cublasLtMatmulPreference_t preference = NULL;

    vendor->cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    vendor->cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, 1, 1, 1);
    vendor->cublasLtMatmulPreferenceCreate(&preference);
    void *objects[] = {
        [LT_OPERATION] = operation, [LT_LAYOUT] = layout, [LT_PREFERENCE] = preference};
    struct defaults *all =
        operation && layout && preference ? calloc(LT_OBJECT_COUNT, sizeof *all) : NULL;
    for (enum lt_object kind = 0; all && kind < LT_OBJECT_COUNT; kind++)
        read_defaults(vendor, kind, objects[kind], &all[kind]);
    vendor->cublasLtMatmulDescDestroy(operation);
    vendor->cublasLtMatrixLayoutDestroy(layout);
    vendor->cublasLtMatmulPreferenceDestroy(preference);
    return all;
}

/* Returns those of the library behind the hook, or NULL if out of memory. */
static const struct defaults *defaults_of(enum hook hook, const struct vendor *vendor)
{
    static _Atomic(struct defaults *) known[HOOK_COUNT];
    struct defaults *found = known[hook] ? NULL : find_defaults(vendor);
    struct defaults *none = NULL;

    if (found && !atomic_compare_exchange_strong(&known[hook], &none, found))
        free(found);
    return known[hook];
}

/* Says whether the object's other attributes inside the fingerprint all have their defaults. */
static bool has_defaults(enum hook hook, const struct vendor *vendor, enum lt_object kind,
                         void *object)
{
    const struct defaults *all = defaults_of(hook, vendor);

    for (size_t i = 0; all && i < all[kind].inside.count; i++)
        if (compare(vendor, kind, object, &all[kind].inside.items[i]) != IS_DEFAULT)
            return false;
    return all;
}

static bool differs(const struct vendor *vendor, const struct defaults *all, enum lt_object kind,
                    void *object)
{
    for (size_t i = 0; object && i < all[kind].outside.count; i++)
        if (compare(vendor, kind, object, &all[kind].outside.items[i]) == DIFFERS)
            return true;
    return false;
}

/* Says whether the library has any attribute outside the fingerprint. Up to 13.1 it has none. */
static bool has_outside_attributes(enum hook hook, const struct vendor *vendor)
{
    const struct defaults *all = defaults_of(hook, vendor);

    return !all || all[LT_OPERATION].outside.count || all[LT_LAYOUT].outside.count ||
           all[LT_PREFERENCE].outside.count;
}

/* Says whether the call has a setting outside the fingerprint, which has to be asked each time. */
static bool has_outside_setting(enum hook hook, const struct vendor *vendor,
                                const struct lt_arguments *arguments)
{
    const struct defaults *all = defaults_of(hook, vendor);
    bool has = !all || differs(vendor, all, LT_OPERATION, arguments->operation) ||
               differs(vendor, all, LT_PREFERENCE, arguments->preference);

    for (size_t i = 0; !has && i < COUNT_OF(arguments->layouts); i++)
        has = differs(vendor, all, LT_LAYOUT, arguments->layouts[i]);
    return has;
}

static void read_layout(const struct vendor *vendor, cublasLtMatrixLayout_t given,
                        struct lt_layout *layout)
{
#define READ(name, bytes) \
    read_attribute(vendor, LT_LAYOUT, given, CUBLASLT_MATRIX_LAYOUT_##name, bytes)
    layout->type = READ(TYPE, 4);
    layout->rows = READ(ROWS, 8);
    layout->columns = READ(COLS, 8);
    layout->leading = READ(LD, 8);
    layout->batch = READ(BATCH_COUNT, 4);
    layout->batch_stride = layout->batch != 1 ? READ(STRIDED_BATCH_OFFSET, 8) : 0;
#undef READ
}

static void read_operation(const struct vendor *vendor, cublasLtMatmulDesc_t given,
                           const void *bias, struct lt_query *query)
{
#define READ(name, bytes) \
    read_attribute(vendor, LT_OPERATION, given, CUBLASLT_MATMUL_DESC_##name, bytes)
    query->compute = READ(COMPUTE_TYPE, 4);
    query->scale_type = READ(SCALE_TYPE, 4);
    query->transpose_a = READ(TRANSA, 4);
    query->transpose_b = READ(TRANSB, 4);
    query->epilogue = READ(EPILOGUE, 4);
    query->has_scales = READ(A_SCALE_POINTER, 8) || READ(B_SCALE_POINTER, 8);
    if (query->epilogue & CUBLASLT_EPILOGUE_BIAS) {
        int64_t address = (intptr_t)bias | CUBLASLT_ALIGNMENT_CAP;
        query->bias_alignment = address & -address;
        query->bias_type = (int32_t)READ(BIAS_DATA_TYPE, 4);
    }
#undef READ
}

static void read_preference(const struct vendor *vendor, cublasLtMatmulPreference_t given,
                            struct lt_query *query)
{
#define READ(name, bytes) \
    read_attribute(vendor, LT_PREFERENCE, given, CUBLASLT_MATMUL_PREF_##name, bytes)
    query->workspace_bytes = READ(MAX_WORKSPACE_BYTES, 8);
    query->reductions = READ(REDUCTION_SCHEME_MASK, 4);
    query->alignments[0] = READ(MIN_ALIGNMENT_A_BYTES, 4);
    query->alignments[1] = READ(MIN_ALIGNMENT_B_BYTES, 4);
    query->alignments[2] = READ(MIN_ALIGNMENT_C_BYTES, 4);
    query->alignments[3] = READ(MIN_ALIGNMENT_D_BYTES, 4);
#undef READ
}

static void read_attributes(enum hook hook, const struct vendor *vendor,
                            const struct lt_arguments *arguments, const void *bias,
                            struct lt_query *query)
{
    bool plain = !settings_get()->alters_products &&
                 has_defaults(hook, vendor, LT_OPERATION, arguments->operation) &&
                 (!arguments->preference ||
                  has_defaults(hook, vendor, LT_PREFERENCE, arguments->preference));

    *query = (struct lt_query){.library = hook};
    read_operation(vendor, arguments->operation, bias, query);
    if (arguments->preference)
        read_preference(vendor, arguments->preference, query);
    for (size_t i = 0; plain && i < COUNT_OF(query->layouts); i++) {
        int64_t order = read_attribute(vendor, LT_LAYOUT, arguments->layouts[i],
                                       CUBLASLT_MATRIX_LAYOUT_ORDER, 4);
        query->row_major |= (order == CUBLASLT_ORDER_ROW) << i;
        if (i > 0 && arguments->layouts[i] == arguments->layouts[i - 1]) {
            query->layouts[i] = query->layouts[i - 1];
            continue;
        }
        read_layout(vendor, arguments->layouts[i], &query->layouts[i]);
        plain = (order == CUBLASLT_ORDER_COL || order == CUBLASLT_ORDER_ROW) &&
                has_defaults(hook, vendor, LT_LAYOUT, arguments->layouts[i]);
    }
    query->has_other_settings = !plain;
}

/* These are under MUTEX_LT_QUERIES. A query takes the place of any other in its slot. The library's
 * own call empties the processor's caches, so a slot has all that a repeated call needs. */
static struct recent_query {
    struct lt_fingerprint fingerprint;
    bool has_outside_attributes;
    struct lt_query query;
} recent_queries[RECENT_QUERIES];

static bool recall(enum hook hook, struct lt_fingerprint fingerprint, struct lt_query *query,
                   bool *has_outside)
{
    const struct recent_query *recent = &recent_queries[fingerprint.low % RECENT_QUERIES];

    mutexes_lock(MUTEX_LT_QUERIES);
    bool is_known = recent->fingerprint.low == fingerprint.low &&
                    recent->fingerprint.high == fingerprint.high && recent->query.library == hook;
    *query = recent->query;
    *has_outside = recent->has_outside_attributes;
    mutexes_unlock(MUTEX_LT_QUERIES);
    return is_known;
}

static void remember(const struct recent_query *recent)
{
    mutexes_lock(MUTEX_LT_QUERIES);
    recent_queries[recent->fingerprint.low % RECENT_QUERIES] = *recent;
    mutexes_unlock(MUTEX_LT_QUERIES);
}

const void *lt_query_read(enum hook hook, const struct vendor *vendor,
                          const struct lt_arguments *arguments, struct lt_query *query)
{
    struct lt_fingerprint fingerprint;
    const void *bias = NULL;
    bool has_outside;

    get(vendor, LT_OPERATION, arguments->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        (void *)&bias, &(size_t){sizeof bias});
    bool has_fingerprint = lt_fingerprint_of(hook, vendor, arguments, bias, &fingerprint);
    if (!has_fingerprint || !recall(hook, fingerprint, query, &has_outside)) {
        read_attributes(hook, vendor, arguments, bias, query);
        has_outside = has_outside_attributes(hook, vendor);
        if (has_fingerprint)
            remember(&(struct recent_query){fingerprint, has_outside, *query});
    }
    query->has_other_settings |= has_outside && has_outside_setting(hook, vendor, arguments);
    return query->epilogue & CUBLASLT_EPILOGUE_BIAS ? bias : NULL;
}

unsigned lt_query_hash(const struct lt_query *query, uint64_t seed)
{
    return (unsigned)XXH3_64bits_withSeed(query->layouts, 2 * sizeof *query->layouts,
                                          seed + (uint64_t)query->ordinal);
}

void lt_query_read_scales(const struct vendor *vendor, cublasLtMatmulDesc_t operation,
                          const void *scales[2])
{
    get(vendor, LT_OPERATION, operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, (void *)&scales[0],
        &(size_t){sizeof *scales});
    get(vendor, LT_OPERATION, operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, (void *)&scales[1],
        &(size_t){sizeof *scales});
}

/* A value that no problem has gets a name that makes reading the line fail. */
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
        .has_scales = q->has_scales,
    };

    for (int i = 0; i < LT_MATRICES; i++) {
        const struct lt_layout *l = &q->layouts[i];
        product.matrices[i] =
            (struct blas_matrix){l->rows, l->columns, l->leading, l->batch, l->batch_stride};
        product.dtypes[i] = dtype_name(l->type);
        product.alignments[i] = q->alignments[i];
        product.is_row_major[i] = q->row_major >> i & 1;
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
            "the product has a setting, such as scales for rows or blocks, emulation or factors "
            "on the GPU, that no problem has");
    if (!lt_product_line(&product, line, &problem, error))
        return false;
    return query->scale_type == lt_dtype(lt_scale_dtype(&problem.graph)) ||
           fail(error, STATUS_UNSUPPORTED, "the product's scale type differs from a problem's");
}
