/* A pixel is a few neighbouring channels at one position, which a thread moves in one access. It
 * stays in whole words until it is used, which saves registers. This is CUDA code.
 *
 * The accesses are assembly, because the compiler spends a dozen instructions on the address and
 * the condition of each, which is as much as the arithmetic of a small filter takes. */
#pragma once

#include "client/gpu/runtime/elements.h"

/* Operands 0 and 1 are the words, and the address is row + column * stride. */
#define ACCESS_IF(instruction)                                                        \
    "{ .reg .pred p; .reg .b64 a; setp.ne.u32 p, %2, 0; mad.wide.s32 a, %4, %5, %3; " \
    "@p " instruction "; }"
#define ADDRESS "r"(wanted), "l"(row), "r"(column), "r"(stride)
#define LOAD(instruction) asm(ACCESS_IF(instruction) : "+r"(w[0]), "+r"(w[1]) : ADDRESS)
#define STORE(instruction) asm volatile(ACCESS_IF(instruction)::"r"(w[0]), "r"(w[1]), ADDRESS)

static inline __device__ float from_word(f32 /*type*/, uint32_t word, int /*half*/)
{
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

static inline __device__ float from_word(bf16 /*type*/, uint32_t word, int half)
{
    return from_word(f32{}, half ? word & 0xffff0000U : word << 16, 0);
}

static inline __device__ float from_word(f16 /*type*/, uint32_t word, int half)
{
    return f16{static_cast<uint16_t>(half ? word >> 16 : word)}.get();
}

static inline __device__ uint32_t to_word(f32 /*type*/, float value, float /*high*/)
{
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return word;
}

template <typename Half> static __device__ uint32_t to_word(Half /*type*/, float low, float high)
{
    Half halves[2];
    halves[0].set(low);
    halves[1].set(high);
    return halves[0].bits | static_cast<uint32_t>(halves[1].bits) << 16;
}

#if __CUDA_ARCH__ >= 800
static inline __device__ uint32_t to_word(f16 /*type*/, float low, float high)
{
    uint32_t word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

static inline __device__ uint32_t to_word(bf16 /*type*/, float low, float high)
{
    uint32_t word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}
#endif

template <typename Element, int Count> struct pixel {
    static constexpr int bytes = Count * sizeof(Element);
    static_assert(bytes <= 8, "a pixel is at most two words");
    static constexpr int per_word = sizeof(uint32_t) / sizeof(Element);

    uint32_t w[2];

    __device__ float get(int channel) const
    {
        return from_word(Element{}, w[channel / per_word], channel % per_word);
    }

    static __device__ pixel of(const float (&values)[Count])
    {
        pixel result = {};
#pragma unroll
        for (int i = 0; i < Count; i += per_word)
            result.w[i / per_word] =
                to_word(Element{}, values[i], i + 1 < Count ? values[i + 1] : 0);
        return result;
    }

    /* Nothing is accessed if `wanted` is 0, and a load then gives zeros. */
    __device__ void load(uint32_t wanted, const char *row, int column, int stride)
    {
        *this = {};
        if constexpr (bytes == 2)
            LOAD("ld.global.nc.u16 %0, [a]");
        else if constexpr (bytes == 4)
            LOAD("ld.global.nc.u32 %0, [a]");
        else
            LOAD("ld.global.nc.v2.u32 {%0, %1}, [a]");
    }

    __device__ void store(uint32_t wanted, char *row, int column, int stride) const
    {
        if constexpr (bytes == 2)
            STORE("st.global.u16 [a], %0");
        else if constexpr (bytes == 4)
            STORE("st.global.u32 [a], %0");
        else
            STORE("st.global.v2.u32 [a], {%0, %1}");
    }
};
