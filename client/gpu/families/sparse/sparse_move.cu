/* These kernels gather rows into a packed matrix and scatter them back, for sparse_separate.c. */
#include "client/gpu/families/sparse/sparse_add.h"

template <typename Unit> static __device__ void gather(const move_arguments &a)
{
    int64_t at = static_cast<int64_t>(blockIdx.x) * KERNEL_THREADS + threadIdx.x;
    int64_t row = at / a.row_units;
    Unit unit = {};

    if (row < a.rows)
        unit = reinterpret_cast<const Unit *>(
            a.matrix.data)[at + (a.matrix.index[row] - row) * a.row_units];
    if (row < a.padded_rows)
        reinterpret_cast<Unit *>(a.packed)[at] = unit;
}

template <typename Element, typename Unit> static __device__ void scatter(const move_arguments &a)
{
    int64_t at = static_cast<int64_t>(blockIdx.x) * KERNEL_THREADS + threadIdx.x;
    int64_t row = at / a.row_units;

    if (row >= a.rows)
        return;
    Unit *to =
        reinterpret_cast<Unit *>(a.matrix.data) + at + (a.matrix.index[row] - row) * a.row_units;
    add_to(reinterpret_cast<Element *>(to), reinterpret_cast<const Unit *>(a.packed)[at]);
}

#define MOVE_KERNELS(name, Element, Unit)   \
    KERNEL gather_##name(move_arguments a)  \
    {                                       \
        gather<Unit>(a);                    \
    }                                       \
    KERNEL scatter_##name(move_arguments a) \
    {                                       \
        scatter<Element, Unit>(a);          \
    }

MOVE_KERNELS(f16, half_bits, half_bits)
MOVE_KERNELS(f16_wide, half_bits, vector)
MOVE_KERNELS(f32, float, float)
MOVE_KERNELS(f32_wide, float, vector)
