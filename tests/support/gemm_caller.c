/* Calls cublasGemmEx() three times, in the stand-in of tests/stand_ins/blas.c:
 *
 *     gemm-caller f32|f64 MATH_MODE SM_COUNT_TARGET */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "client/gpu/runtime/vendor.h"
#include "proto/base/memory.h"

#define SIDE 8

int main(int argc, char **argv)
{
    static _Alignas(256) double matrices[3][SIDE * SIDE];
    static const double zero, wide_one = 1;
    static const float narrow_one = 1;

    if (argc != 4)
        return 2;
    bool is_f32 = strcmp(argv[1], "f32") == 0;
    cudaDataType type = is_f32 ? CUDA_R_32F : CUDA_R_64F;
    int handle[] = {(int)strtol(argv[2], NULL, 10), (int)strtol(argv[3], NULL, 10)};
    must(dlopen("libcuda.so.1", RTLD_LAZY));
    __typeof__(cublasGemmEx) *gemm =
        must(dlsym(must(dlopen("libcublas.so.13", RTLD_LAZY)), "cublasGemmEx"));

    for (int i = 0; i < 3; i++)
        if (gemm((cublasHandle_t)handle, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, SIDE,
                 is_f32 ? (const void *)&narrow_one : &wide_one, matrices[0], type, SIDE,
                 matrices[1], type, SIDE, &zero, matrices[2], type, SIDE,
                 is_f32 ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT))
            return 1;
    return 0;
}
