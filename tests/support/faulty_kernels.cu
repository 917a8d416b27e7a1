/* Kernels that no library should ship. */
#include "client/gpu/kernel.h"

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
