/* This header has the argument that norm.c passes to the kernels of norm.cu. It compiles as C
 * and as CUDA. */
#pragma once

#include "client/gpu/runtime/kernel.h"

#define NORM_VECTOR_BYTES 16

struct norm_arguments {
    const void *x;
    void *y;
    const float *mean, *inv_std, *scale, *bias;
    int64_t elements;
    int64_t channels;
    int64_t run; /* elements in a row in memory that share a channel */
};
