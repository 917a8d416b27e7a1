/* These kernels make strided copies of 1- to 16-byte elements. They move bits and never compute
 * with them. */
#include "client/gpu/families/transpose/copy_arguments.h"

/* Blocks on a multiprocessor, so that some load while others store. */
#if __CUDA_ARCH__ >= 800
#define TILE_BLOCKS 6
#define HAS_ASYNC_COPIES true
#else
#define TILE_BLOCKS 4
#define HAS_ASYNC_COPIES false
#endif

struct __attribute__((aligned(16))) bytes16 {
    uint64_t low, high;
};

extern __shared__ bytes16 shared_tile[];

template <typename Value> constexpr uint32_t bytes_of = sizeof(Value);

struct offsets {
    int64_t from, to;
};

template <typename Index> static __device__ offsets locate(const copy_shape &shape, Index index)
{
    offsets at = {0, 0};

#pragma unroll
    for (int d = MAX_RANK - 1; d > 0; d--) {
        if (d < shape.rank) {
            Index size = static_cast<Index>(shape.dims[d]);
            int64_t coordinate = static_cast<int64_t>(index % size);
            index /= size;
            at.from += coordinate * shape.from_strides[d];
            at.to += coordinate * shape.to_strides[d];
        }
    }
    at.from += static_cast<int64_t>(index) * shape.from_strides[0];
    at.to += static_cast<int64_t>(index) * shape.to_strides[0];
    return at;
}

template <typename Element, typename Index>
static __device__ void copy_direct(const direct_arguments &a)
{
    uint64_t first = static_cast<uint64_t>(blockIdx.x) * KERNEL_THREADS * COPY_UNROLL + threadIdx.x;
    Element values[COPY_UNROLL];
    int64_t targets[COPY_UNROLL];

#pragma unroll
    for (uint64_t u = 0; u < COPY_UNROLL; u++) {
        uint64_t index = first + u * KERNEL_THREADS;
        targets[u] = -1;
        if (index < a.elements) {
            offsets at = locate(a.shape, static_cast<Index>(index));
            values[u] = static_cast<const Element *>(a.from)[at.from];
            targets[u] = at.to;
        }
    }
#pragma unroll
    for (int u = 0; u < COPY_UNROLL; u++)
        if (targets[u] >= 0)
            static_cast<Element *>(a.to)[targets[u]] = values[u];
}

/* Where `count` of a thread's accesses are. They are KERNEL_THREADS apart. */
template <typename Offset, int count> struct cursors {
    Offset global[count];
    uint32_t shared[count];
    uint32_t column[count]; /* the position on the first axis */
};

/* Accesses past `last` stand in for that one. `scale` turns an access's number into an index. */
template <typename Offset, int count>
static __device__ cursors<Offset, count> cursors_at(const tile_loops &loops, uint32_t first,
                                                    uint32_t last, uint32_t scale)
{
    cursors<Offset, count> at = {};
    uint32_t index[count];

#pragma unroll
    for (uint32_t u = 0; u < count; u++) {
        uint32_t access = first + u * KERNEL_THREADS;
        at.column[u] = index[u] = (access < last ? access : last) * scale;
    }
    for (int d = 0; d < loops.rank - 1; d++) {
        const tile_axis &axis = loops.axes[d];
#pragma unroll
        for (int u = 0; u < count; u++) {
            auto rest = static_cast<uint32_t>(uint64_t{index[u]} * axis.reciprocal >> 32);
            uint32_t position = index[u] - rest * axis.extent;
            at.global[u] += position * static_cast<Offset>(axis.stride);
            at.shared[u] += position * axis.shared_stride;
            at.column[u] = d == 0 ? position : at.column[u];
            index[u] = rest;
        }
    }
    const tile_axis &outermost = loops.axes[loops.rank - 1];
#pragma unroll
    for (int u = 0; u < count; u++) {
        at.global[u] += index[u] * static_cast<Offset>(outermost.stride);
        at.shared[u] += index[u] * outermost.shared_stride;
    }
    return at;
}

template <typename Value> static __device__ Value &in_tile(uint32_t offset, uint32_t shift)
{
    return *reinterpret_cast<Value *>(reinterpret_cast<char *>(shared_tile) +
                                      tile_swizzle(offset, shift));
}

/* The data takes no registers, so a whole tile can be on its way at once. */
template <typename Offset, typename Access>
static __device__ void load_tile_async(const tiled_arguments &a, const char *from)
{
    constexpr uint32_t unroll = 4;
    uint32_t accesses = a.tile_bytes / sizeof(Access);

    for (uint32_t first = threadIdx.x; first < accesses; first += unroll * KERNEL_THREADS) {
        auto at = cursors_at<Offset, unroll>(a.source, first, accesses - 1, 1);
#pragma unroll
        for (uint32_t u = 0; u < unroll; u++) {
            uint32_t access = first + u * KERNEL_THREADS;
            auto to = static_cast<uint32_t>(__cvta_generic_to_shared(
                &in_tile<Access>(access * sizeof(Access), a.swizzle_shift)));
            if (access >= accesses)
                break;
            if constexpr (bytes_of<Access> == 16)
                asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to),
                             "l"(from + at.global[u]));
            else
                asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to),
                             "l"(from + at.global[u]), "n"(bytes_of<Access>));
        }
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
}

template <typename Offset, typename Access>
static __device__ void load_tile(const tiled_arguments &a, const char *from)
{
    constexpr uint32_t unroll = sizeof(Access) >= 8 ? 4 : 8;
    uint32_t accesses = a.tile_bytes / sizeof(Access);

    for (uint32_t first = threadIdx.x; first < accesses; first += unroll * KERNEL_THREADS) {
        auto at = cursors_at<Offset, unroll>(a.source, first, accesses - 1, 1);
        Access values[unroll];
#pragma unroll
        for (uint32_t u = 0; u < unroll; u++)
            values[u] = *reinterpret_cast<const Access *>(from + at.global[u]);
#pragma unroll
        for (uint32_t u = 0; u < unroll; u++)
            if (first + u * KERNEL_THREADS < accesses)
                in_tile<Access>((first + u * KERNEL_THREADS) * sizeof(Access), a.swizzle_shift) =
                    values[u];
    }
}

/* Collects neighbours in the destination, which lie a row apart in the tile. */
template <typename Element, typename Access>
static __device__ Access gather(const tiled_arguments &a, uint32_t offset, uint32_t column)
{
    constexpr int length = bytes_of<Access> / bytes_of<Element>;
    const tile_axis &axis = a.target.axes[0];
    uint32_t wrap = a.target.axes[1].shared_stride - (axis.extent - 1) * axis.shared_stride;
    Element elements[length];
    Access packed;

    if (axis.extent % length == 0) {
#pragma unroll
        for (int i = 0; i < length; i++)
            elements[i] = in_tile<Element>(offset + i * axis.shared_stride, a.swizzle_shift);
    } else {
#pragma unroll
        for (int i = 0; i < length; i++) {
            elements[i] = in_tile<Element>(offset, a.swizzle_shift);
            bool wraps = ++column == axis.extent;
            offset += wraps ? wrap : axis.shared_stride;
            column = wraps ? 0 : column;
        }
    }
    memcpy(&packed, elements, sizeof packed);
    return packed;
}

template <typename Offset, typename Element, typename Access>
static __device__ void store_tile(const tiled_arguments &a, char *to)
{
    constexpr uint32_t length = bytes_of<Access> / bytes_of<Element>;
    constexpr uint32_t unroll = length >= 16 ? 1 : length >= 4 ? 2 : 4;
    uint32_t accesses = a.tile_bytes / sizeof(Access);

    for (uint32_t first = threadIdx.x; first < accesses; first += unroll * KERNEL_THREADS) {
        auto at = cursors_at<Offset, unroll>(a.target, first, accesses - 1, length);
#pragma unroll
        for (uint32_t u = 0; u < unroll; u++) {
            Access packed = gather<Element, Access>(a, at.shared[u], at.column[u]);
            if (first + u * KERNEL_THREADS < accesses)
                *reinterpret_cast<Access *>(to + at.global[u]) = packed;
        }
    }
}

template <typename Element, typename Access, typename Move>
static __device__ void try_width(uint32_t bytes, Move move)
{
    if constexpr (bytes_of<Access> >= bytes_of<Element>)
        if (bytes == bytes_of<Access>)
            move(Access{});
}

/* Calls `move` with a value of the type that has that many bytes, and no fewer than an element. */
template <typename Element, typename Move>
static __device__ void with_width(uint32_t bytes, Move move)
{
    try_width<Element, bytes16>(bytes, move);
    try_width<Element, uint64_t>(bytes, move);
    try_width<Element, uint32_t>(bytes, move);
    try_width<Element, uint16_t>(bytes, move);
    try_width<Element, uint8_t>(bytes, move);
}

static __device__ offsets tile_origin(const tiled_arguments &a)
{
    offsets at = {0, 0};
    uint32_t index = blockIdx.x;

    for (int d = 0; d < a.grid_rank; d++) {
        const grid_axis &axis = a.grid[d];
        auto rest = static_cast<uint32_t>(__umul64hi(index, axis.reciprocal));
        int64_t start = int64_t{index - rest * axis.count} * axis.extent;
        index = rest;
        start = start < axis.last_start ? start : axis.last_start;
        at.from += start * axis.from_stride;
        at.to += start * axis.to_stride;
    }
    return at;
}

/* Reads a tile along the source's rows and writes it along the destination's. */
template <typename Element, typename Offset>
static __device__ void copy_tiled(const tiled_arguments &a)
{
    offsets at = tile_origin(a);

    with_width<Element>(a.source.access_bytes, [&](auto access) {
        const char *from = static_cast<const char *>(a.from) + at.from;
        if constexpr (HAS_ASYNC_COPIES && bytes_of<decltype(access)> >= 4)
            load_tile_async<Offset, decltype(access)>(a, from);
        else
            load_tile<Offset, decltype(access)>(a, from);
    });
    __syncthreads();
    with_width<Element>(a.target.access_bytes, [&](auto access) {
        store_tile<Offset, Element, decltype(access)>(a, static_cast<char *>(a.to) + at.to);
    });
}

#define COPY_KERNELS(bytes, Element)                        \
    KERNEL direct_##bytes(direct_arguments a)               \
    {                                                       \
        if (a.elements <= UINT32_MAX)                       \
            copy_direct<Element, uint32_t>(a);              \
        else                                                \
            copy_direct<Element, uint64_t>(a);              \
    }                                                       \
    KERNEL_OF(TILE_BLOCKS) tiled_##bytes(tiled_arguments a) \
    {                                                       \
        copy_tiled<Element, uint32_t>(a);                   \
    }                                                       \
    KERNEL far_tiled_##bytes(tiled_arguments a)             \
    {                                                       \
        copy_tiled<Element, int64_t>(a);                    \
    }

COPY_KERNELS(1, uint8_t)
COPY_KERNELS(2, uint16_t)
COPY_KERNELS(4, uint32_t)
COPY_KERNELS(8, uint64_t)
COPY_KERNELS(16, bytes16)
