/* Strided copies of 1- to 16-byte elements, which move bits and never compute with them. */
#include "client/gpu/copy_arguments.h"

#define TILE_UNROLL 8

struct __attribute__((aligned(16))) bytes16 {
    uint64_t low, high;
};

extern __shared__ bytes16 shared_tile[];

struct offsets {
    int64_t from, to;
};

/* Adds the offsets of element `index` of the shape's first `rank` dimensions. */
template <typename Index>
static __device__ offsets locate(const copy_shape &shape, int rank, Index index, offsets at)
{
#pragma unroll
    for (int d = MAX_RANK - 1; d > 0; d--) {
        if (d < rank) {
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
            offsets at = locate(a.shape, a.shape.rank, static_cast<Index>(index), {0, 0});
            values[u] = static_cast<const Element *>(a.from)[at.from];
            targets[u] = at.to;
        }
    }
#pragma unroll
    for (int u = 0; u < COPY_UNROLL; u++)
        if (targets[u] >= 0)
            static_cast<Element *>(a.to)[targets[u]] = values[u];
}

struct tile_position {
    uint32_t row, column;
};

/* The `index`th element of a tile whose rows run along `side`. */
static __device__ tile_position position_in(const tile_side &side, uint32_t index)
{
    auto row = static_cast<uint32_t>(static_cast<uint64_t>(index) * side.reciprocal >> 32);

    return {row, index - row * side.tile};
}

static __device__ uint32_t extent_at(const tile_side &side, int64_t start)
{
    return side.size - start < side.tile ? static_cast<uint32_t>(side.size - start) : side.tile;
}

/* Reads a tile along the source's rows and writes it along the destination's. */
template <typename Element> static __device__ void copy_tiled(const tiled_arguments &a)
{
    auto out_tiles = static_cast<uint32_t>(a.tiles.dims[a.tiles.rank - 1]);
    auto in_tiles = static_cast<uint32_t>(a.tiles.dims[a.tiles.rank - 2]);
    int64_t out_start = static_cast<int64_t>(blockIdx.x % out_tiles) * a.out.tile;
    int64_t in_start = static_cast<int64_t>(blockIdx.x / out_tiles % in_tiles) * a.in.tile;
    offsets at = locate(a.tiles, a.tiles.rank - 2, blockIdx.x / out_tiles / in_tiles,
                        {in_start + out_start * a.out.stride, out_start + in_start * a.in.stride});
    const Element *from = static_cast<const Element *>(a.from) + at.from;
    Element *to = static_cast<Element *>(a.to) + at.to;
    auto *tile = reinterpret_cast<Element *>(shared_tile);
    uint32_t in_extent = extent_at(a.in, in_start);
    uint32_t out_extent = extent_at(a.out, out_start);

    for (uint32_t i = threadIdx.x; i < a.in.tile * out_extent; i += KERNEL_THREADS * TILE_UNROLL) {
        Element values[TILE_UNROLL];
#pragma unroll
        for (uint32_t u = 0; u < TILE_UNROLL; u++) {
            tile_position p = position_in(a.in, i + u * KERNEL_THREADS);
            if (p.row < out_extent && p.column < in_extent)
                values[u] = from[p.row * a.out.stride + p.column];
        }
#pragma unroll
        for (uint32_t u = 0; u < TILE_UNROLL; u++) {
            tile_position p = position_in(a.in, i + u * KERNEL_THREADS);
            if (p.row < out_extent && p.column < in_extent)
                tile[p.row * a.pitch + p.column] = values[u];
        }
    }
    __syncthreads();
#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < a.out.tile * in_extent; i += KERNEL_THREADS) {
        tile_position p = position_in(a.out, i);
        if (p.column < out_extent)
            to[p.row * a.in.stride + p.column] = tile[p.column * a.pitch + p.row];
    }
}

#define COPY_KERNELS(bytes, Element)           \
    KERNEL direct_##bytes(direct_arguments a)  \
    {                                          \
        if (a.elements <= UINT32_MAX)          \
            copy_direct<Element, uint32_t>(a); \
        else                                   \
            copy_direct<Element, uint64_t>(a); \
    }                                          \
    KERNEL tiled_##bytes(tiled_arguments a)    \
    {                                          \
        copy_tiled<Element>(a);                \
    }

COPY_KERNELS(1, uint8_t)
COPY_KERNELS(2, uint16_t)
COPY_KERNELS(4, uint32_t)
COPY_KERNELS(8, uint64_t)
COPY_KERNELS(16, bytes16)
