/* A hook is a function that the preload exports in place of one of cuDNN's or cuBLASLt's. This
 * header lists the hooks, which cudnn/backend.c, cudnn/legacy_conv.c and cublas/cublaslt.c define,
 * and this module finds the real function behind each.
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
    CUDNN_HOOK(X, cudnnBackendUpdateCudaGraph)
#define LEGACY_HOOKS_OF(X, direction) \
    CUDNN_HOOK(X, cudnnGetConvolution##direction##Algorithm_v7) \
    CUDNN_HOOK(X, cudnnFindConvolution##direction##Algorithm) \
    CUDNN_HOOK(X, cudnnFindConvolution##direction##AlgorithmEx)
#define LEGACY_HOOKS(X) \
    LEGACY_HOOKS_OF(X, Forward) LEGACY_HOOKS_OF(X, BackwardData) LEGACY_HOOKS_OF(X, BackwardFilter)
#define CUBLASLT_HOOKS(X) \
    X(cublaslt_12, cublasLtMatmulAlgoGetHeuristic, "libcublasLt.so.12") \
    X(cublaslt_13, cublasLtMatmulAlgoGetHeuristic, "libcublasLt.so.13")
#define ALL_HOOKS(X) BACKEND_HOOKS(X) LEGACY_HOOKS(X) CUBLASLT_HOOKS(X)

#define HOOK_NUMBER(hook, function, library) HOOK_##hook,
#define HOOK_PROTOTYPE(hook, function, library) __typeof__(function) hook_##hook;
/* Exports a hook with its library's symbol version. The file that defines the hook uses this. */
#define HOOK_EXPORT(hook, function, library) \
    __asm__(".symver hook_" #hook "," #function "@" library);

enum hook { ALL_HOOKS(HOOK_NUMBER) HOOK_COUNT };
ALL_HOOKS(HOOK_PROTOTYPE)
/* clang-format on */

/* Returns the real function, in the library that the program has loaded. It is NULL if there is no
 * such library, which cannot be once the hook has been called. */
void *hooks_real(enum hook hook);
#define REAL(hook) ((__typeof__(hook_##hook) *)hooks_real(HOOK_##hook))
