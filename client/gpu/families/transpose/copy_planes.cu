/* Transposes between planes and pixels of two to four channels. A thread has one piece of each
 * plane, and reorders their elements in its registers. */
#include "client/gpu/families/transpose/copy_arguments.h"

struct __attribute__((aligned(PIECE_BYTES))) piece {
    uint32_t words[4];
};

/* Packed, row by row. Its indices must be known when compiling, or it leaves the registers. */
template <int element_bytes, int rows, int columns> struct small_matrix {
    piece pieces[rows * columns * element_bytes / PIECE_BYTES];

    __device__ uint32_t word_at(int byte) const
    {
        return pieces[byte / PIECE_BYTES].words[byte % PIECE_BYTES / 4];
    }

    /* Where a byte of the transposed matrix is in this one. */
    static __device__ int origin(int byte)
    {
        int element = byte / element_bytes;

        return (element % rows * columns + element / rows) * element_bytes + byte % element_bytes;
    }

    /* In the low half of a word. */
    __device__ uint32_t two_bytes(int low, int high) const
    {
        return __byte_perm(word_at(low), word_at(high), 0x40 + low % 4 + high % 4 * 0x10);
    }

    __device__ uint32_t transposed_word_at(int byte) const
    {
        int low = origin(byte);
        int high = origin(byte + 2);

        if constexpr (element_bytes == 1)
            return __byte_perm(two_bytes(low, origin(byte + 1)), two_bytes(high, origin(byte + 3)),
                               0x5410);
        if constexpr (element_bytes == 2)
            return __byte_perm(word_at(low), word_at(high),
                               0x5410 + low % 4 * 0x11 + high % 4 * 0x1100);
        return word_at(low);
    }

    __device__ piece transposed_piece(int index) const
    {
        int byte = index * PIECE_BYTES;

        return {{transposed_word_at(byte), transposed_word_at(byte + 4),
                 transposed_word_at(byte + 8), transposed_word_at(byte + 12)}};
    }
};

static __device__ uint64_t piece_of_plane(const planes_arguments &a, uint32_t thread, int channel,
                                          int channels)
{
    uint64_t image = thread / a.plane_pieces;

    return thread + (image * (channels - 1) + channel) * a.plane_pieces;
}

template <int element_bytes, int channels> static __device__ void split(const planes_arguments &a)
{
    uint32_t thread = blockIdx.x * KERNEL_THREADS + threadIdx.x;
    small_matrix<element_bytes, PIECE_BYTES / element_bytes, channels> pixels;

    if (thread >= a.threads)
        return;
#pragma unroll
    for (int c = 0; c < channels; c++)
        pixels.pieces[c] = static_cast<const piece *>(a.from)[uint64_t{thread} * channels + c];
#pragma unroll
    for (int c = 0; c < channels; c++)
        static_cast<piece *>(a.to)[piece_of_plane(a, thread, c, channels)] =
            pixels.transposed_piece(c);
}

/* The pixels pass through shared memory, since gaps in a warp's stores cost up to a third. */
template <int element_bytes, int channels> static __device__ void join(const planes_arguments &a)
{
    __shared__ piece pixels[channels * KERNEL_THREADS];
    uint32_t first = blockIdx.x * KERNEL_THREADS;
    uint32_t thread = first + threadIdx.x;

    if (thread < a.threads) {
        small_matrix<element_bytes, channels, PIECE_BYTES / element_bytes> planes;
#pragma unroll
        for (int c = 0; c < channels; c++)
            planes.pieces[c] =
                static_cast<const piece *>(a.from)[piece_of_plane(a, thread, c, channels)];
#pragma unroll
        for (int c = 0; c < channels; c++)
            pixels[threadIdx.x * channels + c] = planes.transposed_piece(c);
    }
    __syncthreads();
#pragma unroll
    for (uint32_t c = 0; c < channels; c++) {
        uint32_t in_block = c * KERNEL_THREADS + threadIdx.x;
        uint64_t index = uint64_t{first} * channels + in_block;
        if (index < uint64_t{a.threads} * channels)
            static_cast<piece *>(a.to)[index] = pixels[in_block];
    }
}

#define BOTH_WAYS(channels, bytes)                        \
    KERNEL split_##channels##_##bytes(planes_arguments a) \
    {                                                     \
        split<bytes, channels>(a);                        \
    }                                                     \
    KERNEL join_##channels##_##bytes(planes_arguments a)  \
    {                                                     \
        join<bytes, channels>(a);                         \
    }
#define PLANES_KERNELS(bytes) BOTH_WAYS(2, bytes) BOTH_WAYS(3, bytes) BOTH_WAYS(4, bytes)

PLANES_KERNELS(1)
PLANES_KERNELS(2)
PLANES_KERNELS(4)
PLANES_KERNELS(8)
