/* This module finds the functions of the CUDA driver, cuDNN, cuBLASLt and cuBLAS at run time, and
 * turns their statuses into errors. None of our programs links those libraries, so each can use the
 * very build that a framework has loaded.
 *
 * A library that has been loaded stays loaded for the life of the process. Each library's part of a
 * `struct vendor` is filled once and then only read, so threads may share it. */
#pragma once

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>

#include "proto/libs/libraries.h"

/* The header's version needs driver 12.8, and every driver has the first. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

/* The header's version needs driver 12.3. */
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies, size_t *count);

/* clang-format off */
#define DRIVER_FUNCTIONS(X) \
    X(cuInit) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) \
    X(cuDeviceGetUuid) X(cuDeviceGetAttribute) X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRetain) \
    X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuModuleLoadData) \
    X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel) X(cuMemGetInfo) X(cuMemAlloc) \
    X(cuMemFree) X(cuMemHostAlloc) X(cuMemsetD8Async) X(cuMemcpyDtoHAsync) X(cuMemcpyHtoDAsync) \
    X(cuStreamCreate) X(cuStreamSynchronize) X(cuEventCreate) X(cuEventRecord) \
    X(cuEventElapsedTime) X(cuCtxGetDevice) X(cuCtxGetCurrent) X(cuCtxSetCurrent) \
    X(cuThreadExchangeStreamCaptureMode) X(cuFuncSetAttribute) X(cuCtxGetId) \
    X(cuStreamGetCaptureInfo_v2) X(cuMemPoolCreate) X(cuMemPoolSetAttribute) \
    X(cuMemPoolGetAttribute) X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync) X(cuUserObjectCreate) \
    X(cuUserObjectRelease) X(cuGraphRetainUserObject) X(cuMemPoolTrimTo)

#define CUDNN_FUNCTIONS(X) \
    X(cudnnGetVersion) X(cudnnGetErrorString) X(cudnnGetLastErrorString) X(cudnnCreate) \
    X(cudnnDestroy) X(cudnnSetStream) X(cudnnBackendCreateDescriptor) \
    X(cudnnBackendDestroyDescriptor) X(cudnnBackendSetAttribute) X(cudnnBackendGetAttribute) \
    X(cudnnBackendFinalize) X(cudnnBackendExecute) X(cudnnCreateTensorDescriptor) \
    X(cudnnDestroyTensorDescriptor) X(cudnnSetTensorNdDescriptor) X(cudnnTransformTensor) \
    X(cudnnCreateFilterDescriptor) X(cudnnDestroyFilterDescriptor) X(cudnnSetFilterNdDescriptor) \
    X(cudnnCreateConvolutionDescriptor) X(cudnnDestroyConvolutionDescriptor) \
    X(cudnnSetConvolutionNdDescriptor) X(cudnnSetConvolutionGroupCount) \
    X(cudnnSetConvolutionMathType) X(cudnnGetConvolutionForwardAlgorithm_v7) \
    X(cudnnGetConvolutionBackwardDataAlgorithm_v7) \
    X(cudnnGetConvolutionBackwardFilterAlgorithm_v7) X(cudnnGetConvolutionForwardWorkspaceSize) \
    X(cudnnGetConvolutionBackwardDataWorkspaceSize) \
    X(cudnnGetConvolutionBackwardFilterWorkspaceSize) X(cudnnConvolutionForward) \
    X(cudnnConvolutionBackwardData) X(cudnnConvolutionBackwardFilter) \
    X(cudnnGetTensorNdDescriptor) X(cudnnGetFilterNdDescriptor) X(cudnnGetConvolutionNdDescriptor) \
    X(cudnnGetConvolutionGroupCount) X(cudnnGetConvolutionMathType) X(cudnnGetCallback) \
    X(cudnnSetCallback) X(cudnnGetStream)

#define CUBLASLT_FUNCTIONS(X) \
    X(cublasLtGetVersion) X(cublasLtGetStatusName) X(cublasLtCreate) X(cublasLtDestroy) \
    X(cublasLtMatmulDescCreate) X(cublasLtMatmulDescDestroy) X(cublasLtMatmulDescSetAttribute) \
    X(cublasLtMatrixLayoutCreate) X(cublasLtMatrixLayoutDestroy) \
    X(cublasLtMatrixLayoutSetAttribute) X(cublasLtMatmulPreferenceCreate) \
    X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatmulPreferenceSetAttribute) \
    X(cublasLtMatmulDescInit_internal) X(cublasLtMatrixLayoutInit_internal) \
    X(cublasLtMatmulPreferenceInit_internal) \
    X(cublasLtMatmulAlgoGetHeuristic) X(cublasLtMatmulAlgoCheck) \
    X(cublasLtMatmulAlgoCapGetAttribute) X(cublasLtMatmulAlgoConfigGetAttribute) \
    X(cublasLtMatmulAlgoConfigSetAttribute) X(cublasLtMatmul) X(cublasLtMatrixTransformDescCreate) \
    X(cublasLtMatrixTransformDescDestroy) X(cublasLtMatrixTransformDescSetAttribute) \
    X(cublasLtMatrixTransform) X(cublasLtMatmulDescGetAttribute) \
    X(cublasLtMatrixLayoutGetAttribute) X(cublasLtMatmulPreferenceGetAttribute) \
    X(cublasLtMatmulAlgoGetIds) X(cublasLtMatmulAlgoInit)

#define CUBLAS_FUNCTIONS(X) \
    X(cublasCreate_v2) X(cublasDestroy_v2) X(cublasSetStream_v2) X(cublasGetStream_v2) \
    X(cublasGetMathMode) X(cublasGetPointerMode_v2) X(cublasGetSmCountTarget) X(cublasGemmEx) \
    X(cublasGemmStridedBatchedEx)
/* clang-format on */

#define VENDOR_POINTER(name) __typeof__(name) *(name);

struct vendor {
    DRIVER_FUNCTIONS(VENDOR_POINTER)
    CUDNN_FUNCTIONS(VENDOR_POINTER)
    CUBLASLT_FUNCTIONS(VENDOR_POINTER)
    CUBLAS_FUNCTIONS(VENDOR_POINTER)
};

/* Each loads its libraries, and fails if one is missing or lacks a function. */
bool vendor_load_driver(struct vendor *vendor, struct error *error);
bool vendor_load_libraries(struct vendor *vendor, const struct library_set *set,
                           struct error *error);

/* Each finds one library's functions alone, and loads the file unless the process has it. */
bool vendor_bind_cudnn(struct vendor *vendor, const char *path, struct error *error);
bool vendor_bind_cublaslt(struct vendor *vendor, const char *path, struct error *error);
bool vendor_bind_cublas(struct vendor *vendor, const char *path, struct error *error);

/* Writes either library's version number as text, such as 9.19.0. */
void vendor_write_version(char *text, size_t size, size_t version);

/* Returns the file that the process has loaded under one of these names, or NULL. The list ends
 * with NULL. */
const char *vendor_loaded_path(const char *const *sonames);

/* Identifies the libraries that this process has loaded already. Returns false if it has no
 * cuDNN. */
bool vendor_find_loaded(struct library_set *set);

/* Each is true on success, and otherwise says that `what` failed. A lack of memory is
 * STATUS_SHORTAGE, and a library's refusal of the problem is STATUS_UNSUPPORTED. */
bool cuda_ok(const struct vendor *vendor, CUresult result, const char *what, struct error *error);
bool cudnn_ok(const struct vendor *vendor, cudnnStatus_t status, const char *what,
              struct error *error);
bool cublaslt_ok(const struct vendor *vendor, cublasStatus_t status, const char *what,
                 struct error *error);

#define CUDA_CALL(vendor, error, function, ...) \
    cuda_ok(vendor, (vendor)->function(__VA_ARGS__), #function, error)
#define CUDNN_CALL(vendor, error, function, ...) \
    cudnn_ok(vendor, (vendor)->function(__VA_ARGS__), #function, error)
#define CUBLASLT_CALL(vendor, error, function, ...) \
    cublaslt_ok(vendor, (vendor)->function(__VA_ARGS__), #function, error)
