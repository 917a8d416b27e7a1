/* This is the hook of cublasLtMatmul(), for cuBLASLt 12 and 13. It reads the call, and leaves the
 * rest to products.c. It runs on the program's threads. */
#include <string.h>

#include "client/preload/core/settings.h"
#include "client/preload/cublas/products.h"

LT_MATMUL_HOOKS(HOOK_EXPORT)

/* `heuristic` is the same library's other hook, which stands for that library. */
static bool replace(enum hook heuristic, const struct lt_arguments *arguments,
                    const cublasLtMatmulAlgo_t *algo, size_t workspace_bytes,
                    struct product *product, cublasStatus_t *status)
{
    bool is_sound = arguments->handle && arguments->operation && arguments->layouts[0] &&
                    arguments->layouts[1] && arguments->layouts[2] && arguments->layouts[3];
    const struct host_library *library = is_sound && !products_is_inside && !settings_disable_all()
                                             ? host_library_behind(heuristic)
                                             : NULL;

    if (!library)
        return false;
    product->bias = lt_query_read(heuristic, &library->vendor, arguments, &product->key.query);
    product->key.query.workspace_bytes = product->workspace ? (int64_t)workspace_bytes : 0;
    if (product->key.query.has_scales)
        lt_query_read_scales(&library->vendor, arguments->operation, product->scales);
    if (algo)
        memcpy(product->key.algo, algo, sizeof *algo);
    return products_replace(library, product, status);
}

#define DEFINE(major)                                                                              \
    cublasStatus_t hook_cublasLtMatmul_##major(                                                    \
        cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha, const void *a, \
        cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,           \
        const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,                 \
        cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algo, void *workspace,        \
        size_t workspace_bytes, cudaStream_t stream)                                               \
    {                                                                                              \
        struct lt_arguments arguments = {handle, operation,                                        \
                                         .layouts = {a_layout, b_layout, c_layout, d_layout}};     \
        struct product product = {                                                                 \
            .a = a, b, c, d, NULL, alpha, beta, workspace, .stream = stream};                      \
        cublasStatus_t status;                                                                     \
        if (replace(HOOK_cublaslt_##major, &arguments, algo, workspace_bytes, &product, &status))  \
            return status;                                                                         \
        return REAL(cublasLtMatmul_##major)(handle, operation, alpha, a, a_layout, b, b_layout,    \
                                            beta, c, c_layout, d, d_layout, algo, workspace,       \
                                            workspace_bytes, stream);                              \
    }
DEFINE(12)
DEFINE(13)
