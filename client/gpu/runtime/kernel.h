/* This header has the few definitions that our CUDA kernels and the C code that launches them
 * both need. It compiles as C and as CUDA. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/limits.h"

#define KERNEL_THREADS 256

/* A function in a header that both the host and kernels call. */
#ifdef __CUDACC__
#define SHARED_CODE static inline __device__
#define KERNEL extern "C" __global__ __launch_bounds__(KERNEL_THREADS) void
#define KERNEL_OF(blocks) extern "C" __global__ __launch_bounds__(KERNEL_THREADS, blocks) void
#else
#define SHARED_CODE static inline
#endif
