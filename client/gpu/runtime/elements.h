/* These are the floating-point types of tensors as our kernels read and write them. Each
 * converts to and from float, and rounds to the nearest. They use none of the toolkit's headers.
 * This is CUDA code. */
#pragma once

#include "client/gpu/runtime/kernel.h"

struct f32 {
    float value;

    __device__ float get() const
    {
        return value;
    }
    __device__ void set(float to)
    {
        value = to;
    }
};

struct f16 {
    uint16_t bits;

    __device__ float get() const
    {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
    __device__ void set(float to)
    {
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(to));
    }
};

/* GPUs before compute capability 8.0 have no instruction that rounds to it. */
struct bf16 {
    uint16_t bits;

    __device__ float get() const
    {
        uint32_t wide = static_cast<uint32_t>(bits) << 16;
        float value;
        memcpy(&value, &wide, sizeof value);
        return value;
    }
    __device__ void set(float to)
    {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(to));
#else
        uint32_t wide;
        memcpy(&wide, &to, sizeof wide);
        bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
        bits = static_cast<uint16_t>(is_nan ? 0x7fffU : (wide + 0x7fffU + (wide >> 16 & 1)) >> 16);
#endif
    }
};
