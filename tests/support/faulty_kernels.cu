/* Kernels that no library should ship. */
#include "client/gpu/runtime/kernel.h"

KERNEL store_through(volatile int *pointer)
{
    *pointer = 1;
}

KERNEL spin(volatile int *pointer)
{
    for (;;)
        *pointer = 1;
}

/* Changes the first f32 values by a quarter to a half, and keeps them finite. */
KERNEL flip_bits(uint32_t *words)
{
    words[threadIdx.x] ^= 0x00400000U;
}

/* About 50 ms. */
static __device__ void wait_long()
{
    for (int64_t start = clock64(); clock64() - start < 100000000;)
        continue;
}

KERNEL linger(uint32_t * /* words */)
{
    wait_long();
}

/* Also changes the last bit of the first f32 value. */
KERNEL linger_and_flip(uint32_t *words)
{
    wait_long();
    if (threadIdx.x == 0)
        words[0] ^= 1U;
}
