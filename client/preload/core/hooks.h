/* A hook is a function that the preload exports in place of one of cuDNN's, cuBLASLt's or
 * cuBLAS's. This header lists the hooks, which files in cudnn/ and cublas/ define, and this module
 * finds the real function behind each.
 *
 * A library in which a function has been found stays loaded. Any thread may call the module. */
#pragma once

#include "client/gpu/runtime/vendor.h"

/* Each list calls X(the hook's name, the function that it replaces, that function's library). */
/* clang-format off */
#define CUDNN_HOOK(X, name) X(name, name, CUDNN_SONAME)
#define BACKEND_HOOKS(X) \
    CUDNN_HOOK(X, cudnnBackendCreateDescriptor) CUDNN_HOOK(X, cudnnBackendDestroyDescriptor) \
    CUDNN_HOOK(X, cudnnBackendInitialize) CUDNN_HOOK(X, cudnnBackendSetAttribute) \
    CUDNN_HOOK(X, cudnnBackendGetAttribute) CUDNN_HOOK(X, cudnnBackendFinalize) \
    CUDNN_HOOK(X, cudnnBackendExecute) CUDNN_HOOK(X, cudnnBackendPopulateCudaGraph) \
    CUDNN_HOOK(X, cudnnBackendUpdateCudaGraph) CUDNN_HOOK(X, cudnnGetExecutionPlanWorkspaceSize)
#define LEGACY_HOOKS_OF(X, direction) \
    CUDNN_HOOK(X, cudnnGetConvolution##direction##Algorithm_v7) \
    CUDNN_HOOK(X, cudnnFindConvolution##direction##Algorithm) \
    CUDNN_HOOK(X, cudnnFindConvolution##direction##AlgorithmEx)
#define LEGACY_HOOKS(X) \
    LEGACY_HOOKS_OF(X, Forward) LEGACY_HOOKS_OF(X, BackwardData) LEGACY_HOOKS_OF(X, BackwardFilter)
#define CUBLASLT_HOOKS(X) \
    X(cublaslt_12, cublasLtMatmulAlgoGetHeuristic, "libcublasLt.so.12") \
    X(cublaslt_13, cublasLtMatmulAlgoGetHeuristic, "libcublasLt.so.13")
#define LT_STREAM_HOOKS(X) \
    X(cublaslt_for_stream_13, cublasLtMatmulAlgoGetHeuristicForStream, "libcublasLt.so.13")
#define BOTH_HOOKS(X, name, library) \
    X(name##_12, name, library ".so.12") X(name##_13, name, library ".so.13")
#define LT_MATMUL_HOOKS(X) BOTH_HOOKS(X, cublasLtMatmul, "libcublasLt")
#define CUBLAS_HOOK(X, name) BOTH_HOOKS(X, name, "libcublas")
#define GEMM_HOOKS(X) \
    CUBLAS_HOOK(X, cublasGemmEx) CUBLAS_HOOK(X, cublasGemmStridedBatchedEx) \
    CUBLAS_HOOK(X, cublasSgemm_v2) CUBLAS_HOOK(X, cublasSgemmStridedBatched) \
    CUBLAS_HOOK(X, cublasDgemm_v2) CUBLAS_HOOK(X, cublasDgemmStridedBatched) \
    CUBLAS_HOOK(X, cublasHgemm) CUBLAS_HOOK(X, cublasHgemmStridedBatched)
#define HANDLE_HOOKS(X) \
    CUBLAS_HOOK(X, cublasSetWorkspace_v2) CUBLAS_HOOK(X, cublasSetStream_v2) \
    CUBLAS_HOOK(X, cublasDestroy_v2)
#define ALL_HOOKS(X) \
    BACKEND_HOOKS(X) LEGACY_HOOKS(X) CUBLASLT_HOOKS(X) LT_STREAM_HOOKS(X) LT_MATMUL_HOOKS(X) \
    GEMM_HOOKS(X) HANDLE_HOOKS(X)

/* Only newer libraries and headers have these. */
/* NOLINTBEGIN(readability-redundant-declaration) */
cudnnStatus_t cudnnGetExecutionPlanWorkspaceSize(cudnnHandle_t, cudnnBackendDescriptor_t,
    cudnnBackendDescriptor_t, size_t *);
cublasStatus_t cublasLtMatmulAlgoGetHeuristicForStream(cublasLtHandle_t, cublasLtMatmulDesc_t,
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
    cublasLtMatmulPreference_t, int, cublasLtMatmulHeuristicResult_t[], int *, cudaStream_t);
/* NOLINTEND(readability-redundant-declaration) */

/* cuBLAS's header declares these only for C++, which has a type for f16. */
cublasStatus_t cublasHgemm(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
    const void *, const void *, int, const void *, int, const void *, void *, int);
cublasStatus_t cublasHgemmStridedBatched(cublasHandle_t, cublasOperation_t, cublasOperation_t, int,
    int, int, const void *, const void *, int, long long, const void *, int, long long,
    const void *, void *, int, long long, int);

#define HOOK_NUMBER(hook, function, library) HOOK_##hook,
#define HOOK_PROTOTYPE(hook, function, library) __typeof__(function) hook_##hook;
/* Exports a hook with its library's symbol version. The file that defines the hook uses this. */
#define HOOK_EXPORT(hook, function, library) \
    __asm__(".symver hook_" #hook "," #function "@" library);

enum hook { ALL_HOOKS(HOOK_NUMBER) HOOK_COUNT };
ALL_HOOKS(HOOK_PROTOTYPE)
/* clang-format on */

/* Returns the real function, in the library that the program has loaded. It is NULL if there is no
 * such library, which cannot be once the hook has been called, or if that is too old to have the
 * function. */
void *hooks_real(enum hook hook);
#define REAL(hook) ((__typeof__(hook_##hook) *)hooks_real(HOOK_##hook))
