/* These kernels copy between tensors and their staged forms, as proto/rewrites/layouts.h describes
 * them. They move bits and never compute with them. */
#include "client/gpu/families/rewrite/staging_arguments.h"

/* Returns the remainder, and leaves the quotient in `number`. */
static __device__ uint32_t take_digit(uint32_t &number, const divisor &by)
{
    uint32_t quotient = (__umulhi(number, by.reciprocal) + number) >> by.shift;
    uint32_t remainder = number - quotient * by.value;

    number = quotient;
    return remainder;
}

/* ---- Lines of matrices ---- */

struct __attribute__((aligned(CHUNK_BYTES))) chunk {
    uint32_t words[4];
};

static __device__ int misalignment(const char *address)
{
    return static_cast<int>(reinterpret_cast<uintptr_t>(address) % CHUNK_BYTES);
}

/* Returns the 16 bytes that start `shift` bytes into `low`. */
static __device__ chunk shifted(const chunk &low, const chunk &high, int shift)
{
    uint32_t words[8];
    chunk result;

#pragma unroll
    for (int i = 0; i < 4; i++) {
        words[i] = low.words[i];
        words[i + 4] = high.words[i];
    }
#pragma unroll
    for (int i = 0; i < 6; i++)
        words[i] = shift & 8 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < 5; i++)
        words[i] = shift & 4 ? words[i + 1] : words[i];
#pragma unroll
    for (int i = 0; i < 4; i++)
        result.words[i] = __funnelshift_r(words[i], words[i + 1], shift % 4 * 8);
    return result;
}

/* Reads an aligned chunk, or at either end of the source the part of it that lies inside. */
static __device__ chunk read_chunk(const lines_arguments &a, const char *address)
{
    chunk value = {};

    if (address >= a.from.data && address + CHUNK_BYTES <= a.from_end)
        return *reinterpret_cast<const chunk *>(address);
#pragma unroll
    for (int i = 0; i < CHUNK_BYTES; i++)
        if (address + i >= a.from.data && address + i < a.from_end)
            value.words[i / 4] |= uint32_t{static_cast<uint8_t>(address[i])} << i % 4 * 8;
    return value;
}

static __device__ int clamp_to_chunk(int64_t bytes)
{
    return bytes < 0 ? 0 : bytes > CHUNK_BYTES ? CHUNK_BYTES : static_cast<int>(bytes);
}

/* One aligned chunk of the destination on its way. */
struct chunk_move {
    char *to;
    int first, end; /* its bytes that belong to the line */
    int copied_end; /* those from here on are zero */
    int shift;
    chunk low, high;
};

static __device__ chunk_move load_move(const lines_arguments &a, uint32_t index)
{
    chunk_move move = {};

    if (index >= a.chunks)
        return move;
    int64_t in_line = take_digit(index, a.line_chunks);
    int64_t line = take_digit(index, a.line_count);
    char *start = a.to.data + index * a.to.batch_stride + line * a.to.stride;
    int64_t offset = in_line * CHUNK_BYTES - misalignment(start);
    move.to = start + offset;
    move.first = clamp_to_chunk(-offset);
    move.end = clamp_to_chunk(a.to.length - offset);
    if (line >= a.from.count || index >= a.from.batch || offset >= a.from.length)
        return move;
    const char *from = a.from.data + index * a.from.batch_stride + line * a.from.stride + offset;
    move.copied_end = clamp_to_chunk(a.from.length - offset);
    move.shift = misalignment(from);
    move.low = read_chunk(a, from - move.shift);
    if (move.shift)
        move.high = read_chunk(a, from - move.shift + CHUNK_BYTES);
    return move;
}

static __device__ void store_move(const chunk_move &move)
{
    chunk value = shifted(move.low, move.high, move.shift);

    if (move.copied_end < CHUNK_BYTES) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            int kept = move.copied_end - 4 * i;
            value.words[i] &= kept >= 4 ? ~0U : kept <= 0 ? 0 : (1U << 8 * kept) - 1;
        }
    }
    if (move.end - move.first == CHUNK_BYTES) {
        *reinterpret_cast<chunk *>(move.to) = value;
    } else if (move.end > move.first) {
#pragma unroll
        for (int i = 0; i < CHUNK_BYTES; i++)
            if (i >= move.first && i < move.end)
                move.to[i] = static_cast<char>(value.words[i / 4] >> i % 4 * 8);
    }
}

KERNEL copy_lines(lines_arguments a)
{
    uint32_t first = blockIdx.x * KERNEL_THREADS * CHUNKS_PER_THREAD + threadIdx.x;
    chunk_move moves[CHUNKS_PER_THREAD];

#pragma unroll
    for (uint32_t i = 0; i < CHUNKS_PER_THREAD; i++)
        moves[i] = load_move(a, first + i * KERNEL_THREADS);
#pragma unroll
    for (const chunk_move &move : moves)
        store_move(move);
}

/* ---- Windows of convolutions' tensors ---- */

/* Where a window starts in the tensor. */
struct place {
    int32_t at[MAX_SPATIAL];
    int64_t offset;
};

/* Where a staged channel lies within any window. */
struct tap {
    uint32_t at; /* TAP_BITS for each dimension, or PADDING */
    uint32_t offset;
};

#define PADDING (~0U)

static __device__ tap tap_of_channel(const windows_arguments &a, uint32_t staged)
{
    uint32_t part = staged;
    uint32_t channel = take_digit(part, a.staged_channels);
    tap result = {0, (part * a.channels.value + take_digit(channel, a.channels)) *
                         static_cast<uint32_t>(a.layout.channel_stride)};

#pragma unroll
    for (int d = MAX_SPATIAL - 1; d >= 0; d--) {
        uint32_t at = take_digit(channel, a.taps[d]);
        result.at |= at << d * TAP_BITS;
        result.offset += at * static_cast<uint32_t>(a.layout.axes[d].stride);
    }
    result.at = channel > 0 ? PADDING : result.at;
    return result;
}

/* Sets where a position's window starts. Returns false for an item that is only padding. */
static __device__ bool find_window(const windows_arguments &a, uint32_t position, place &start)
{
    start.offset = 0;
#pragma unroll
    for (int d = MAX_SPATIAL - 1; d >= 0; d--) {
        const window_axis &axis = a.layout.axes[d];
        start.at[d] = static_cast<int32_t>(take_digit(position, a.positions[d])) *
                          static_cast<int32_t>(axis.step) +
                      static_cast<int32_t>(axis.first);
        start.offset += start.at[d] * axis.stride;
    }
    uint32_t item = take_digit(position, a.staged_items);
    start.offset += item * a.layout.item_stride + position * a.layout.group_stride;
    return item < a.layout.items;
}

static __device__ bool is_inside(const windows_arguments &a, const place &start, uint32_t at)
{
    bool inside = true;

#pragma unroll
    for (int d = 0; d < MAX_SPATIAL; d++)
        inside &= static_cast<uint32_t>(start.at[d]) + (at >> d * TAP_BITS) % (1U << TAP_BITS) <
                  static_cast<uint32_t>(a.layout.axes[d].size);
    return inside;
}

static __device__ bool is_all_inside(const windows_arguments &a, const place &start)
{
    bool inside = true;

#pragma unroll
    for (int d = 0; d < MAX_SPATIAL; d++)
        inside &= start.at[d] >= 0 && start.at[d] + static_cast<int32_t>(a.taps[d].value) <=
                                          static_cast<int32_t>(a.layout.axes[d].size);
    return inside;
}

template <typename Element, int length> struct alignas(length * sizeof(Element)) vector {
    Element elements[length];
};

/* The places of a vector's elements within any window. */
template <int length> struct vector_places {
    tap taps[length];
    uint32_t real; /* a bit for each that is not padding */
};

template <int length>
static __device__ vector_places<length> places_of(const windows_arguments &a, uint32_t in_position)
{
    bool is_one_tap = (a.channels.value | a.staged_channels.value) % length == 0;
    vector_places<length> places = {};

#pragma unroll
    for (int i = 0; i < length; i++) {
        if (i > 0 && is_one_tap) {
            places.taps[i] = places.taps[0];
            places.taps[i].offset += static_cast<uint32_t>(i * a.layout.channel_stride);
        } else {
            places.taps[i] = tap_of_channel(a, in_position * length + i);
        }
        places.real |= (places.taps[i].at != PADDING ? 1U : 0U) << i;
    }
    return places;
}

/* Moves those elements of a vector that lie in the tensor, in one direction or the other. */
template <typename Element, int length, bool gathers>
static __device__ void move_vector(const windows_arguments &a, const vector_places<length> &places,
                                   uint32_t position, Element (&elements)[length])
{
    place start;
    uint32_t moved =
        find_window(a, position, start) && position < a.position_count ? places.real : 0;
    Element *window = static_cast<Element *>(a.tensor) + start.offset;

    if (!is_all_inside(a, start)) {
#pragma unroll
        for (int i = 0; i < length; i++)
            moved &= is_inside(a, start, places.taps[i].at) ? ~0U : ~(1U << i);
    }
#pragma unroll
    for (int i = 0; i < length; i++) {
        if constexpr (gathers)
            elements[i] = moved >> i & 1 ? window[places.taps[i].offset] : 0;
        else if (moved >> i & 1)
            window[places.taps[i].offset] = elements[i];
    }
}

/* A gather reads for two positions before it writes, so that more reads are under way. */
template <typename Element, int length, bool gathers>
static __device__ void move_windows(const windows_arguments &a)
{
    uint32_t position = blockIdx.x * KERNEL_THREADS + threadIdx.x;
    uint32_t in_position = take_digit(position, a.near_vectors);
    uint32_t near_position = take_digit(position, a.near_positions);

    in_position += take_digit(position, a.far_vectors) * a.near_vectors.value;
    position = position * a.near_positions.value + near_position;
    if (position >= a.thread_positions)
        return;
    vector_places<length> places = places_of<length>(a, in_position);
    auto *staged = static_cast<vector<Element, length> *>(a.staged) + in_position;
    for (; position < a.position_count; position += (gathers ? 2 : 1) * a.thread_positions) {
        uint32_t next = position + a.thread_positions;
        vector<Element, length> values[2];
        if constexpr (!gathers)
            values[0] = staged[uint64_t{position} * a.vectors];
        move_vector<Element, length, gathers>(a, places, position, values[0].elements);
        if constexpr (gathers) {
            move_vector<Element, length, true>(a, places, next, values[1].elements);
            staged[uint64_t{position} * a.vectors] = values[0];
            if (next < a.position_count)
                staged[uint64_t{next} * a.vectors] = values[1];
        }
    }
}

#define WINDOW_KERNELS(bytes, length, Element)                  \
    KERNEL_OF(3) gather_##length##x##bytes(windows_arguments a) \
    {                                                           \
        move_windows<Element, length, true>(a);                 \
    }                                                           \
    KERNEL scatter_##length##x##bytes(windows_arguments a)      \
    {                                                           \
        move_windows<Element, length, false>(a);                \
    }

WINDOW_KERNELS(2, 1, uint16_t)
WINDOW_KERNELS(2, 8, uint16_t)
WINDOW_KERNELS(4, 1, uint32_t)
WINDOW_KERNELS(4, 4, uint32_t)
WINDOW_KERNELS(8, 1, uint64_t)
WINDOW_KERNELS(8, 2, uint64_t)
