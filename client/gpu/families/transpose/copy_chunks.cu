/* These kernels transpose tensors whose rows do not start on multiples of 16 bytes, and still load
 * and store whole chunks. The shifted kernel goes through a tile in shared memory. The rows kernel
 * is for permutations that keep the innermost dimension. Neither touches a byte outside the
 * tensors. */
#include "client/gpu/families/transpose/copy_chunks.h"

/* Blocks on a multiprocessor, so that some load while others store. */
#if __CUDA_ARCH__ >= 800
#define SHIFTED_BLOCKS(element_bytes) ((element_bytes) == 1 ? 5 : 6)
#else
#define SHIFTED_BLOCKS(element_bytes) 4
#endif
#define ROWS_BLOCKS 4

#define CHUNK_WORDS 4

struct __attribute__((aligned(CHUNK_BYTES))) chunk {
    uint32_t words[CHUNK_WORDS];
};

extern __shared__ chunk shared_chunks[];

template <typename Value> constexpr uint32_t bytes_of = sizeof(Value);

template <typename Value> static __device__ Value &in_shared(uint32_t offset)
{
    return *reinterpret_cast<Value *>(reinterpret_cast<char *>(shared_chunks) + offset);
}

static __device__ uint32_t low_bits(const void *address)
{
    return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address));
}

/* What one block has in shared memory, halo included. Tiles at the tensor's edges are smaller. */
struct tile {
    int64_t from, to;
    uint32_t source_extent, target_extent;
    uint32_t halo;
};

static __device__ tile tile_of_block(const shifted_arguments &a)
{
    tile at = {0, 0, a.source.extent, a.target.extent, 0};
    uint32_t index = blockIdx.x;

#pragma unroll 1
    for (int d = 0; d < a.grid_rank; d++) {
        const shifted_axis &axis = a.grid[d];
        auto rest = static_cast<uint32_t>(__umul64hi(index, axis.reciprocal));
        uint32_t position = index - rest * axis.count;
        uint32_t halo = position > 0 ? axis.halo : 0;
        int64_t first = int64_t{position} * axis.extent - halo;
        int64_t left = axis.size - first;
        uint32_t extent = axis.extent + halo;
        extent = left < extent ? static_cast<uint32_t>(left) : extent;
        at.from += first * axis.from_stride;
        at.to += first * axis.to_stride;
        at.source_extent = d == a.source.grid_axis ? extent : at.source_extent;
        at.target_extent = d == a.target.grid_axis ? extent : at.target_extent;
        at.halo += halo;
        index = rest;
    }
    return at;
}

static __device__ void start_load(uint32_t shared, const char *from, bool is_needed)
{
#if __CUDA_ARCH__ >= 800
    auto to = static_cast<uint32_t>(__cvta_generic_to_shared(&in_shared<chunk>(shared)));

    if (is_needed)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from));
#else
    if (is_needed)
        in_shared<chunk>(shared) = *reinterpret_cast<const chunk *>(from);
#endif
}

static __device__ void finish_loads()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

/* The tensor's first and last chunks may reach outside it. */
static __device__ void load_edge(const shifted_arguments &a, uint32_t shared, int64_t offset)
{
#pragma unroll 1
    for (uint32_t i = 0; i < CHUNK_BYTES; i++)
        if (static_cast<uint64_t>(offset + i) < a.tensor_bytes)
            in_shared<char>(shared + i) = static_cast<const char *>(a.from)[offset + i];
}

/* Plain rows are evenly spaced, and away from the ends of the tensor. */
template <bool are_plain>
static __device__ void load_rows(const shifted_arguments &a, int64_t start, uint32_t origin,
                                 uint32_t rows, uint32_t row_bytes)
{
    constexpr int unroll = are_plain ? 2 : 1;

#pragma unroll unroll
    for (uint32_t n = threadIdx.x; n < rows * a.source.row_chunks; n += KERNEL_THREADS) {
        chunk_slot slot = chunk_slot_of(&a.source, n);
        tile_place row = are_plain ? tile_first_term(&a.source.starts, slot.row)
                                   : tile_place_of(&a.source.starts, slot.row);
        auto column = static_cast<int32_t>(slot.offset - (origin + row.shared) % CHUNK_BYTES);
        uint32_t shared = tile_swizzle(origin + row.shared + column, a.banks.swizzle_shift);
        int64_t offset = start + row.global + column;
        bool is_needed = column < static_cast<int32_t>(row_bytes);
        if (are_plain || static_cast<uint64_t>(offset) <= a.tensor_bytes - CHUNK_BYTES)
            start_load(shared, static_cast<const char *>(a.from) + offset, is_needed);
        else if (is_needed)
            load_edge(a, shared, offset);
    }
}

/* Loads the chunks that cover the source's rows. The tile's first element goes to `origin`. */
static __device__ void load_tile(const shifted_arguments &a, const tile &at, uint32_t origin)
{
    uint32_t row_bytes = at.source_extent * a.source.index_bytes;
    uint32_t rows = min(a.source.rows, at.target_extent * a.source.rows_per_cut);
    uint64_t end = at.from + tile_first_term(&a.source.starts, rows - 1).global + row_bytes;

    if (a.source.starts.count <= 1 && at.from >= CHUNK_BYTES && end + CHUNK_BYTES <= a.tensor_bytes)
        load_rows<true>(a, at.from, origin, rows, row_bytes);
    else
        load_rows<false>(a, at.from, origin, rows, row_bytes);
}

/* Word w of the result is word `w ^ turn` of the value. */
static __device__ chunk turned(const chunk &value, uint32_t turn)
{
    chunk half, whole;

#pragma unroll
    for (int w = 0; w < CHUNK_WORDS; w++)
        half.words[w] = turn & 1 ? value.words[w ^ 1] : value.words[w];
#pragma unroll
    for (int w = 0; w < CHUNK_WORDS; w++)
        whole.words[w] = turn & 2 ? half.words[w ^ 2] : half.words[w];
    return whole;
}

template <typename Element> static __device__ uint32_t gather_word(const uint32_t *offsets)
{
    auto pair = [&](int i, uint32_t selector) {
        return __byte_perm(in_shared<Element>(offsets[i]), in_shared<Element>(offsets[i + 1]),
                           selector);
    };

    if constexpr (bytes_of<Element> == 1)
        return __byte_perm(pair(0, 0x40), pair(2, 0x40), 0x5410);
    else
        return pair(0, 0x5410);
}

template <typename Element> static __device__ chunk gather_at(const uint32_t *offsets)
{
    chunk value;

    if constexpr (bytes_of<Element> < 4) {
#pragma unroll
        for (uint32_t w = 0; w < CHUNK_WORDS; w++)
            value.words[w] = gather_word<Element>(&offsets[w * 4 / bytes_of<Element>]);
    } else {
        Element elements[CHUNK_BYTES / bytes_of<Element>];
#pragma unroll
        for (uint32_t i = 0; i < CHUNK_BYTES / bytes_of<Element>; i++)
            elements[i] = in_shared<Element>(offsets[i]);
        memcpy(&value, elements, sizeof value);
    }
    return value;
}

/* Collects a chunk of the target's row that starts at `row` in shared memory, from position `first`
 * on. Positions outside the row, negative ones too, give the element at `last`. */
template <typename Element>
static __device__ chunk gather(const shifted_arguments &a, uint32_t row, uint32_t first,
                               uint32_t last)
{
    constexpr uint32_t length = CHUNK_BYTES / bytes_of<Element>;
    constexpr uint32_t in_word = length > CHUNK_WORDS ? length / CHUNK_WORDS : 1;
    uint32_t turn = in_word > 1 ? gather_turn(&a.banks, threadIdx.x) : 0;
    uint32_t positions[length];
    uint32_t offsets[length];

#pragma unroll
    for (uint32_t i = 0; i < length; i++) {
        positions[i] = min(first + (i / in_word ^ turn) * in_word + i % in_word, last);
        offsets[i] = row + positions[i] * a.columns.terms[0].shared_step;
    }
#pragma unroll 1
    for (int t = 1; t < a.columns.count; t++) {
        const tile_term &term = a.columns.terms[t];
#pragma unroll
        for (uint32_t i = 0; i < length; i++)
            offsets[i] += tile_divide(positions[i], term.reciprocal) * term.shared_step;
    }
    if (a.banks.swizzle_shift == NO_SWIZZLE)
        return turned(gather_at<Element>(offsets), turn);
#pragma unroll
    for (uint32_t i = 0; i < length; i++)
        offsets[i] = tile_swizzle(offsets[i], a.banks.swizzle_shift);
    return turned(gather_at<Element>(offsets), turn);
}

/* Stores the part of a chunk that is inside its row. It starts `column` bytes into the row. */
template <typename Element>
static __device__ void store_part(char *to, const chunk &value, uint32_t column, uint32_t row_bytes)
{
#pragma unroll
    for (uint32_t w = 0; w < CHUNK_WORDS; w++) {
        uint32_t byte = 4 * w;
        if (column + byte < row_bytes && column + byte + 3 < row_bytes) {
            *reinterpret_cast<uint32_t *>(to + byte) = value.words[w];
        } else if constexpr (bytes_of<Element> < 4) {
#pragma unroll
            for (uint32_t i = 0; i < 4; i += bytes_of<Element>)
                if (column + byte + i < row_bytes)
                    *reinterpret_cast<Element *>(to + byte + i) =
                        static_cast<Element>(value.words[w] >> 8 * i);
        }
    }
}

/* In each row of the target, a tile starts at the last seam before its own first element. */
template <typename Element>
static __device__ void store_tile(const shifted_arguments &a, const tile &at, uint32_t origin)
{
    constexpr int log2_bytes = bytes_of<Element> == 8 ? 3 : bytes_of<Element> / 2;
    uint32_t row_bytes = at.target_extent * a.target.index_bytes;
    uint32_t last = row_bytes / bytes_of<Element> - 1;
    uint32_t halo_bytes = at.halo * a.target.index_bytes;
    uint32_t rows = min(a.target.rows, at.source_extent * a.target.rows_per_cut);
    uint32_t slots = a.banks.row_modulus * a.target.row_chunks;

#pragma unroll 1
    for (uint32_t n = threadIdx.x; n < slots; n += KERNEL_THREADS) {
        chunk_slot slot = target_slot_of(&a, n);
        tile_place row = tile_place_of(&a.target.starts, slot.row);
        char *to = static_cast<char *>(a.to) + at.to + row.global;
        uint32_t past_seam = (low_bits(to) + halo_bytes) & (a.seam_bytes - 1);
        auto column = static_cast<int32_t>(halo_bytes - past_seam + slot.offset);
        if (slot.row >= rows || column >= static_cast<int32_t>(row_bytes))
            continue;
        chunk value = gather<Element>(a, origin + row.shared, column >> log2_bytes, last);
        if (column >= 0 && column + CHUNK_BYTES <= static_cast<int32_t>(row_bytes))
            *reinterpret_cast<chunk *>(to + column) = value;
        else
            store_part<Element>(to + column, value, column, row_bytes);
    }
}

template <typename Element> static __device__ void copy_shifted(const shifted_arguments &a)
{
    tile at = tile_of_block(a);
    uint32_t origin = low_bits(static_cast<const char *>(a.from) + at.from) % CHUNK_BYTES;

    load_tile(a, at, origin);
    finish_loads();
    store_tile<Element>(a, at, origin);
}

#define SHIFTED_KERNEL(bytes, Element)                                    \
    KERNEL_OF(SHIFTED_BLOCKS(bytes)) shifted_##bytes(shifted_arguments a) \
    {                                                                     \
        copy_shifted<Element>(a);                                         \
    }

SHIFTED_KERNEL(1, uint8_t)
SHIFTED_KERNEL(2, uint16_t)
SHIFTED_KERNEL(4, uint32_t)
SHIFTED_KERNEL(8, uint64_t)

/* A chunk of the target has `head_bytes` from one row, and the rest from the next. `head` and
 * `tail` are where the chunk would start in the source if it had only the one or the other. */
struct chunk_origin {
    int64_t head, tail;
    uint32_t head_bytes;
};

static __device__ chunk_origin origin_of(const rows_arguments &a, uint64_t offset)
{
    auto row = static_cast<uint32_t>(__umul64hi(offset, a.row_reciprocal));
    auto column = static_cast<int64_t>(offset - row * a.row_bytes);
    int64_t left = static_cast<int64_t>(a.row_bytes) - column;
    int64_t start = row * a.terms[0].step;
    chunk_origin at = {start + column, start + a.terms[0].step - left,
                       left < CHUNK_BYTES ? static_cast<uint32_t>(left) : CHUNK_BYTES};

#pragma unroll 1
    for (int t = 1; t < a.term_count; t++) {
        const rows_term &term = a.terms[t];
        at.head += static_cast<uint32_t>(__umul64hi(row, term.reciprocal)) * term.step;
        at.tail += static_cast<uint32_t>(__umul64hi(row + 1, term.reciprocal)) * term.step;
    }
    return at;
}

/* The two chunks that hold 16 bytes at any address. */
struct window {
    chunk low, high;
    uint32_t shift;
};

/* Loads only the chunks that hold the bytes from `first` up to `end` of the 16. */
static __device__ window load_window(const char *from, uint32_t first, uint32_t end)
{
    window loaded = {{}, {}, low_bits(from) % CHUNK_BYTES};
    const auto *chunks = reinterpret_cast<const chunk *>(from - loaded.shift);

    if (loaded.shift + first < CHUNK_BYTES)
        loaded.low = chunks[0];
    if (first < end && loaded.shift + end > CHUNK_BYTES)
        loaded.high = chunks[1];
    return loaded;
}

/* A funnel shift in three steps, since registers cannot be indexed. */
static __device__ chunk bytes_in(const window &loaded)
{
    uint32_t words[2 * CHUNK_WORDS];
    chunk value;

#pragma unroll
    for (int w = 0; w < CHUNK_WORDS; w++) {
        words[w] = loaded.low.words[w];
        words[w + CHUNK_WORDS] = loaded.high.words[w];
    }
#pragma unroll
    for (int w = 0; w < CHUNK_WORDS + 2; w++)
        words[w] = loaded.shift & 8 ? words[w + 2] : words[w];
#pragma unroll
    for (int w = 0; w < CHUNK_WORDS + 1; w++)
        words[w] = loaded.shift & 4 ? words[w + 1] : words[w];
#pragma unroll
    for (int w = 0; w < CHUNK_WORDS; w++)
        value.words[w] = __byte_perm(words[w], words[w + 1], 0x3210 + loaded.shift % 4 * 0x1111);
    return value;
}

static __device__ chunk joined(chunk head, const chunk &tail, uint32_t head_bytes)
{
    uint32_t selector = 0x3210 | (0x4444 << head_bytes % 4 * 4 & 0x4444);

#pragma unroll
    for (uint32_t w = 0; w < CHUNK_WORDS; w++)
        if (w >= head_bytes / 4)
            head.words[w] =
                __byte_perm(head.words[w], tail.words[w], w == head_bytes / 4 ? selector : 0x7654);
    return head;
}

/* Says whether the chunks around 16 bytes at this offset are all inside the tensor. */
static __device__ bool is_inner(const rows_arguments &a, int64_t offset)
{
    return static_cast<uint64_t>(offset - CHUNK_BYTES) <= a.tensor_bytes - ROWS_LEAST_BYTES;
}

/* Copies a chunk that is near an end of either tensor. */
static __device__ void copy_bytes(const rows_arguments &a, int64_t offset)
{
#pragma unroll 1
    for (uint32_t i = 0; i < CHUNK_BYTES; i++)
        if (static_cast<uint64_t>(offset + i) < a.tensor_bytes)
            static_cast<char *>(a.to)[offset + i] =
                static_cast<const char *>(a.from)[origin_of(a, offset + i).head];
}

/* A thread stores chunks of the target, and starts all its loads before it uses any. */
KERNEL_OF(ROWS_BLOCKS) rows_1(rows_arguments a)
{
    constexpr int64_t apart = int64_t{KERNEL_THREADS} * CHUNK_BYTES;
    int64_t first = blockIdx.x * apart * ROWS_UNROLL + int64_t{threadIdx.x} * CHUNK_BYTES -
                    low_bits(a.to) % SHARED_LINE_BYTES;
    const char *from = static_cast<const char *>(a.from);
    window heads[ROWS_UNROLL], tails[ROWS_UNROLL];
    uint32_t head_bytes[ROWS_UNROLL]; /* 0 near an end */

#pragma unroll
    for (int u = 0; u < ROWS_UNROLL; u++) {
        chunk_origin at = origin_of(a, first + u * apart);
        head_bytes[u] = 0;
        if (is_inner(a, first + u * apart) && is_inner(a, at.head) &&
            (at.head_bytes == CHUNK_BYTES || is_inner(a, at.tail))) {
            heads[u] = load_window(from + at.head, 0, at.head_bytes);
            tails[u] = load_window(from + at.tail, at.head_bytes, CHUNK_BYTES);
            head_bytes[u] = at.head_bytes;
        }
    }
#pragma unroll
    for (int u = 0; u < ROWS_UNROLL; u++) {
        if (head_bytes[u] == 0)
            continue;
        chunk value = bytes_in(heads[u]);
        if (head_bytes[u] < CHUNK_BYTES)
            value = joined(value, bytes_in(tails[u]), head_bytes[u]);
        *reinterpret_cast<chunk *>(static_cast<char *>(a.to) + first + u * apart) = value;
    }
#pragma unroll
    for (int u = 0; u < ROWS_UNROLL; u++)
        if (head_bytes[u] == 0)
            copy_bytes(a, first + u * apart);
}
