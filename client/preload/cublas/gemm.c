/* These are the hooks of cuBLAS's plain and strided batched products, for cuBLAS 12 and 13. They
 * put the call and its handle's settings into the terms of cuBLASLt, and leave the rest to
 * products.c. They run on the program's threads. */
#include "client/preload/core/settings.h"
#include "client/preload/cublas/products.h"
#include "client/preload/cublas/workspaces.h"

GEMM_HOOKS(HOOK_EXPORT)

struct matrix {
    const void *data;
    cudaDataType type;
    int leading;
    long long stride;
};

struct gemm {
    cublasHandle_t handle;
    cublasOperation_t trans_a, trans_b;
    int m, n, k, batch;
    const void *alpha, *beta;
    struct matrix a, b, c;
    cublasComputeType_t compute;
    cublasGemmAlgo_t algo;
};

static struct lt_layout layout_of(const struct gemm *call, const struct matrix *matrix,
                                  cublasOperation_t trans, int rows, int columns)
{
    bool swaps = trans != CUBLAS_OP_N;

    return (struct lt_layout){matrix->type,
                              swaps ? columns : rows,
                              swaps ? rows : columns,
                              matrix->leading,
                              call->batch,
                              call->batch == 1 ? 0 : matrix->stride};
}

/* Returns -1 on failure. No replacement reduces in a lower precision, so the flag that forbids that
 * does not matter. */
static int math_of(const struct vendor *vendor, const struct gemm *call)
{
    cublasMath_t mode;

    return vendor->cublasGetMathMode(call->handle, &mode)
               ? -1
               : (int)mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
}

/* Says whether the call computes as the one that was timed. Any other algo is the program's own
 * choice, and tensor-op math lets cuBLAS round f32 to f16. */
static bool has_usual_math(const struct gemm *call, int math)
{
    bool is_f32 = call->a.type == CUDA_R_32F;

    return (math == CUBLAS_DEFAULT_MATH || math == CUBLAS_TF32_TENSOR_OP_MATH ||
            (math == CUBLAS_TENSOR_OP_MATH && !is_f32)) &&
           (call->algo == CUBLAS_GEMM_DEFAULT ||
            (call->algo == CUBLAS_GEMM_DEFAULT_TENSOR_OP &&
             (!is_f32 || call->compute == CUBLAS_COMPUTE_32F_FAST_TF32)));
}

/* The math mode changes the problem only for f32. */
static bool read_handle(const struct vendor *vendor, const struct gemm *call,
                        struct product *product)
{
    struct lt_query *query = &product->key.query;
    struct workspace workspace = workspaces_find(call->handle);
    int math = call->a.type == CUDA_R_32F ? math_of(vendor, call) : CUBLAS_DEFAULT_MATH;
    cublasPointerMode_t pointer_mode;

    if (vendor->cublasGetPointerMode_v2(call->handle, &pointer_mode))
        return false;
    bool uses_tf32 = math == CUBLAS_TF32_TENSOR_OP_MATH && call->compute == CUBLAS_COMPUTE_32F;
    query->compute = uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : call->compute;
    query->has_other_settings = pointer_mode != CUBLAS_POINTER_MODE_HOST ||
                                !has_usual_math(call, math) || settings_get()->alters_products;
    query->workspace_bytes = (int64_t)workspace.bytes;
    product->workspace = workspace.memory;
    return true;
}

static bool read_rest(const struct vendor *vendor, struct product *product)
{
    const struct gemm *call = product->call;
    int sm_count;

    return product->key.query.has_other_settings ||
           (has_usual_math(call, math_of(vendor, call)) &&
            !vendor->cublasGetSmCountTarget(call->handle, &sm_count) && sm_count == 0 &&
            !vendor->cublasGetStream_v2(call->handle, &product->stream));
}

static void read_arguments(const struct gemm *call, struct lt_query *query)
{
    query->scale_type = call->compute == CUBLAS_COMPUTE_16F   ? CUDA_R_16F
                        : call->compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F
                        : call->compute == CUBLAS_COMPUTE_32I ? CUDA_R_32I
                                                              : CUDA_R_32F;
    query->transpose_a = call->trans_a == CUBLAS_OP_C ? CUBLAS_OP_T : call->trans_a;
    query->transpose_b = call->trans_b == CUBLAS_OP_C ? CUBLAS_OP_T : call->trans_b;
    query->epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    query->bias_type = -1;
    query->layouts[0] = layout_of(call, &call->a, call->trans_a, call->m, call->k);
    query->layouts[1] = layout_of(call, &call->b, call->trans_b, call->k, call->n);
    query->layouts[2] = query->layouts[3] =
        layout_of(call, &call->c, CUBLAS_OP_N, call->m, call->n);
}

/* Returns false if the original call is to be made. A bad argument is left for that call to refuse.
 * `hook` is that of the library's cublasGemmEx(), which stands for the library. */
static bool replace(enum hook hook, const struct gemm *call, cublasStatus_t *status)
{
    bool is_sound = call->handle && call->m > 0 && call->n > 0 && call->k > 0 && call->batch > 0;
    const struct host_library *library =
        is_sound && !settings_disable_all() ? host_library_behind(hook) : NULL;
    struct product product = {{.query = {.library = hook}, .is_plain_cublas = true},
                              call->a.data,
                              call->b.data,
                              call->c.data,
                              (void *)call->c.data,
                              .alpha = call->alpha,
                              .beta = call->beta,
                              .read_rest = read_rest,
                              .call = call};

    if (!library || !read_handle(&library->vendor, call, &product))
        return false;
    read_arguments(call, &product.key.query);
    return products_replace(library, &product, status);
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define BODY(name, major, call, ...) \
    { \
        cublasStatus_t status; \
        if (replace(HOOK_cublasGemmEx_##major, call, &status)) \
            return status; \
        products_is_inside = true; \
        status = REAL(name##_##major)(handle, trans_a, trans_b, m, n, k, alpha, __VA_ARGS__); \
        products_is_inside = false; \
        return status; \
    }
#define CALL(a_type, b_type, c_type, stride_a, stride_b, stride_c, batch, compute, algo) \
    (&(struct gemm){handle, trans_a, trans_b, m, n, k, batch, alpha, beta, \
                    {a, a_type, lda, stride_a}, {b, b_type, ldb, stride_b}, \
                    {c, c_type, ldc, stride_c}, compute, algo})
#define FIRST_PARAMETERS(Element) \
    cublasHandle_t handle, cublasOperation_t trans_a, cublasOperation_t trans_b, int m, int n, \
    int k, const Element *alpha

#define TYPED_HOOKS(name, strided_name, major, Element, type, compute) \
    cublasStatus_t hook_##name##_##major(FIRST_PARAMETERS(Element), const Element *a, int lda, \
        const Element *b, int ldb, const Element *beta, Element *c, int ldc) \
    BODY(name, major, CALL(type, type, type, 0, 0, 0, 1, compute, CUBLAS_GEMM_DEFAULT), \
         a, lda, b, ldb, beta, c, ldc) \
    cublasStatus_t hook_##strided_name##_##major(FIRST_PARAMETERS(Element), const Element *a, \
        int lda, long long stride_a, const Element *b, int ldb, long long stride_b, \
        const Element *beta, Element *c, int ldc, long long stride_c, int batch) \
    BODY(strided_name, major, \
         CALL(type, type, type, stride_a, stride_b, stride_c, batch, compute, CUBLAS_GEMM_DEFAULT), \
         a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c, batch)

#define DEFINE(major) \
    TYPED_HOOKS(cublasSgemm_v2, cublasSgemmStridedBatched, major, float, CUDA_R_32F, \
                CUBLAS_COMPUTE_32F) \
    TYPED_HOOKS(cublasDgemm_v2, cublasDgemmStridedBatched, major, double, CUDA_R_64F, \
                CUBLAS_COMPUTE_64F) \
    TYPED_HOOKS(cublasHgemm, cublasHgemmStridedBatched, major, void, CUDA_R_16F, \
                CUBLAS_COMPUTE_16F) \
    cublasStatus_t hook_cublasGemmEx_##major(FIRST_PARAMETERS(void), const void *a, \
        cudaDataType a_type, int lda, const void *b, cudaDataType b_type, int ldb, \
        const void *beta, void *c, cudaDataType c_type, int ldc, cublasComputeType_t compute, \
        cublasGemmAlgo_t algo) \
    BODY(cublasGemmEx, major, CALL(a_type, b_type, c_type, 0, 0, 0, 1, compute, algo), \
         a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc, compute, algo) \
    cublasStatus_t hook_cublasGemmStridedBatchedEx_##major(FIRST_PARAMETERS(void), const void *a, \
        cudaDataType a_type, int lda, long long stride_a, const void *b, cudaDataType b_type, \
        int ldb, long long stride_b, const void *beta, void *c, cudaDataType c_type, int ldc, \
        long long stride_c, int batch, cublasComputeType_t compute, cublasGemmAlgo_t algo) \
    BODY(cublasGemmStridedBatchedEx, major, \
         CALL(a_type, b_type, c_type, stride_a, stride_b, stride_c, batch, compute, algo), \
         a, a_type, lda, stride_a, b, b_type, ldb, stride_b, beta, c, c_type, ldc, stride_c, \
         batch, compute, algo)

DEFINE(12)
DEFINE(13)
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */
