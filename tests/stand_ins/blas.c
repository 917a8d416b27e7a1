/* With library.c, this stands for cuBLAS and for a driver with one context. A handle is two ints:
 * its math mode and its target for the number of multiprocessors. */
#include <cublas_v2.h>
#include <cuda.h>
#include <stdio.h>

cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t *mode)
{
    *mode = (cublasMath_t)((const int *)handle)[0];
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetSmCountTarget(cublasHandle_t handle, int *smCountTarget)
{
    *smCountTarget = ((const int *)handle)[1];
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t *mode)
{
    (void)handle;
    *mode = CUBLAS_POINTER_MODE_HOST;
    return CUBLAS_STATUS_SUCCESS;
}

CUresult cuCtxGetId(CUcontext ctx, unsigned long long *ctxId)
{
    (void)ctx;
    *ctxId = 1;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    *device = -1;
    return CUDA_SUCCESS;
}

/* Each product says that it has been called. It is declared without its many parameters. */
#define PRODUCT(name)                         \
    int stand_in_##name(void) __asm__(#name); \
    int stand_in_##name(void)                 \
    {                                         \
        puts("product");                      \
        return CUBLAS_STATUS_SUCCESS;         \
    }
PRODUCT(cublasGemmEx)
