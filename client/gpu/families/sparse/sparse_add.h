/* These device functions add into global memory, for the sparse kernels. Atomics cost no more
 * than reading and writing, and stay right when an output row comes twice. */
#pragma once

#include "client/gpu/families/sparse/sparse_arguments.h"

struct alignas(SPARSE_VECTOR_BYTES) vector {
    uint32_t words[4];
};

using half_bits = uint16_t;

static inline __device__ void add_to(half_bits *address, half_bits value)
{
    asm volatile("red.global.add.noftz.f16 [%0], %1;" ::"l"(address), "h"(value) : "memory");
}

static inline __device__ void add_to(float *address, float value)
{
    asm volatile("red.global.add.f32 [%0], %1;" ::"l"(address), "f"(value) : "memory");
}

static inline __device__ void add_to(half_bits *address, vector value)
{
    const uint32_t *w = value.words;

#if __CUDA_ARCH__ >= 900
    asm volatile("red.global.add.noftz.v4.f16x2 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(w[0]),
                 "r"(w[1]), "r"(w[2]), "r"(w[3])
                 : "memory");
#else
    for (int64_t i = 0; i < 4; i++)
        asm volatile("red.global.add.noftz.f16x2 [%0], %1;" ::"l"(address + 2 * i), "r"(w[i])
                     : "memory");
#endif
}

static inline __device__ void add_to(float *address, vector value)
{
    float f[4];

    memcpy(f, &value, sizeof f);
#if __CUDA_ARCH__ >= 900
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(address), "f"(f[0]),
                 "f"(f[1]), "f"(f[2]), "f"(f[3])
                 : "memory");
#else
    for (int i = 0; i < 4; i++)
        add_to(address + i, f[i]);
#endif
}
