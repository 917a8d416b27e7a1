#include "client/preload/cublas/lt_defaults.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/error.h"

#define NAMES_TRIED 128 /* cuBLASLt 13.1 has none past 38 */
#define MAX_VALUE_BYTES 64
#define BIT(name) (UINT64_C(1) << (name))

/* Those that lt_query.c reads. */
static const uint64_t in_problem[LT_OBJECT_COUNT] = {
    [LT_OPERATION] = BIT(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) | BIT(CUBLASLT_MATMUL_DESC_SCALE_TYPE) |
                     BIT(CUBLASLT_MATMUL_DESC_TRANSA) | BIT(CUBLASLT_MATMUL_DESC_TRANSB) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE) | BIT(CUBLASLT_MATMUL_DESC_BIAS_POINTER) |
                     BIT(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE),
    [LT_LAYOUT] = BIT(CUBLASLT_MATRIX_LAYOUT_TYPE) | BIT(CUBLASLT_MATRIX_LAYOUT_ROWS) |
                  BIT(CUBLASLT_MATRIX_LAYOUT_COLS) | BIT(CUBLASLT_MATRIX_LAYOUT_LD) |
                  BIT(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) |
                  BIT(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET),
    [LT_PREFERENCE] = BIT(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) |
                      BIT(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) |
                      BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES) |
                      BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES) |
                      BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES) |
                      BIT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES),
};

/* These have no effect without an epilogue, a pointer mode or a type that no problem has. Each one
 * that is left unread saves every product about 25 ns. */
static const uint64_t without_effect[LT_OBJECT_COUNT] = {
    [LT_OPERATION] = BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_SCALE_POINTER) |
                     BIT(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_AMAX_POINTER) |
                     BIT(CUBLASLT_MATMUL_DESC_ALPHA_VECTOR_BATCH_STRIDE),
    [LT_LAYOUT] = BIT(CUBLASLT_MATRIX_LAYOUT_PLANE_OFFSET),
};

struct defaults {
    size_t count;
    struct default_value {
        int name;
        size_t bytes;
        uint8_t value[MAX_VALUE_BYTES];
    } items[NAMES_TRIED];
};

/* With no `value` it only tells the size. */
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

/* CUDA's hosts are little-endian, so a narrower attribute is the start of an int64_t. */
int64_t lt_attribute(const struct vendor *vendor, enum lt_object kind, void *object, int name,
                     size_t bytes)
{
    int64_t value = 0;

    get(vendor, kind, object, name, &value, &bytes);
    return value;
}

static void read_defaults(const struct vendor *vendor, enum lt_object kind, void *object,
                          struct defaults *defaults)
{
    for (int name = 0; name < NAMES_TRIED; name++) {
        struct default_value *item = &defaults->items[defaults->count];
        *item = (struct default_value){.name = name};
        defaults->count +=
            !(name < 64 && ((in_problem[kind] | without_effect[kind]) & BIT(name))) &&
            get(vendor, kind, object, name, NULL, &item->bytes) && item->bytes <= MAX_VALUE_BYTES &&
            get(vendor, kind, object, name, item->value, &item->bytes);
    }
}

/* One for each kind of object, or NULL if out of memory. */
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

bool lt_has_defaults(enum hook hook, const struct vendor *vendor, enum lt_object kind, void *object)
{
    static _Atomic(struct defaults *) known[HOOK_COUNT];
    struct defaults *found = known[hook] ? NULL : find_defaults(vendor);
    struct defaults *none = NULL;

    if (found && !atomic_compare_exchange_strong(&known[hook], &none, found))
        free(found);
    const struct defaults *all = known[hook];
    for (size_t i = 0; all && i < all[kind].count; i++) {
        const struct default_value *item = &all[kind].items[i];
        uint8_t value[MAX_VALUE_BYTES];
        size_t bytes = item->bytes;
        if (!get(vendor, kind, object, item->name, value, &bytes) ||
            memcmp(value, item->value, item->bytes) != 0)
            return false;
    }
    return all;
}
