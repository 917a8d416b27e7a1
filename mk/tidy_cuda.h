/* The little of CUDA that our kernels use, for clang-tidy, which cannot read a newer toolkit's
 * headers. */
#pragma once

#define __CUDACC__
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __grid_constant__
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

#include <__clang_cuda_builtin_vars.h>

__device__ void *memcpy(void *to, const void *from, __SIZE_TYPE__ bytes);
__device__ __SIZE_TYPE__ __cvta_generic_to_shared(const void *address);
__device__ double sqrt(double x), tanh(double x), erf(double x), exp(double x), fabs(double x);
__device__ double log(double x), fmax(double x, double y), fmin(double x, double y);
__device__ unsigned long long __umul64hi(unsigned long long a, unsigned long long b);
__device__ unsigned __umulhi(unsigned a, unsigned b);
__device__ unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift);
__device__ unsigned __byte_perm(unsigned low, unsigned high, unsigned selector);
__device__ int min(int a, int b), max(int a, int b);
__device__ unsigned min(unsigned a, unsigned b);
__device__ long long clock64();
template <typename Number> __device__ Number atomicAdd(Number *total, Number value);
template <typename Number> __device__ Number atomicMax(Number *largest, Number value);
template <typename Number>
__device__ Number __shfl_xor_sync(unsigned mask, Number value, int lanes);
