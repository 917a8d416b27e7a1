/* These kernels compute depthwise convolutions and their gradients, in f32 whatever the tensors'
 * type. depthwise_arguments.h says how the work is divided. */
#include "client/gpu/families/depthwise/depthwise_arguments.h"
#include "client/gpu/families/depthwise/depthwise_pixel.h"

/* The shape of one kernel. A step reads `Down` rows and writes `Up` rows, and one of the two is 1.
 */
template <typename Type, int Rows, int Columns, int Channels, int Tile, int Down, int Up>
struct shape {
    using element = Type;
    using pixel = ::pixel<Type, Channels>;
    static constexpr int rows = Rows, columns = Columns, channels = Channels, tile = Tile;
    static constexpr int down = Down, up = Up;
    /* How many steps add to one output. */
    static constexpr int depth = (Rows + Down * Up - 1) / (Down * Up);
    /* The output rows that are under way at once. The first `Up` are finished by the next step. */
    static constexpr int open_rows = depth * Up;
    static constexpr int inputs = Up > 1 ? (Tile + Columns - 1) / Up : (Tile - 1) * Down + Columns;

    /* The filter's row that leads from a step's input row to an open output row. */
    static __device__ constexpr int tap_row(int input_row, int open_row)
    {
        return Up > 1 ? open_row : Down * (depth - 1 - open_row) + input_row;
    }
    /* The input that a tap leads from to an output of the tile, or -1 if there is none. */
    static __device__ constexpr int input_of(int output, int tap)
    {
        return Up == 1                    ? output * Down + tap
               : (output - tap) % Up != 0 ? -1
                                          : (output - tap) / Up + (Columns - 1) / Up;
    }
};

static __device__ uint32_t bit_of(uint64_t bits, int index)
{
    return static_cast<uint32_t>(index < 32 ? bits : bits >> 32) & 1U << index % 32;
}

/* One tile's columns in one image, for one thread's channels. */
template <typename Pixel, int Count> struct window {
    const depthwise_images &images;
    char *start;
    uint64_t columns; /* a bit for each that lies within the image */

    __device__ window(const depthwise_images &of, uint32_t image, uint32_t lane, int tile_column)
        : images(of)
    {
        int column = tile_column + of.first_column;

        start = of.data + image * of.batch_stride + of.first_row * of.row_stride +
                static_cast<int64_t>(column) * of.column_stride + lane * Pixel::bytes;
        columns = first_bits(of.columns - column) & ~first_bits(-column);
    }
    static __device__ uint64_t first_bits(int count)
    {
        return (uint64_t{1} << min(max(count, 0), Count)) - 1;
    }
    /* Returns the row's columns that lie within the image. */
    __device__ uint64_t inside(int row, bool is_wanted) const
    {
        return is_wanted && static_cast<uint32_t>(row + images.first_row) < images.rows ? columns
                                                                                        : 0;
    }
    /* What lies outside the image reads as zero. */
    __device__ void load(int row, bool is_wanted, Pixel (&pixels)[Count]) const
    {
        uint64_t wanted = inside(row, is_wanted);
#pragma unroll
        for (int i = 0; i < Count; i++)
            pixels[i].load(bit_of(wanted, i), start + row * images.row_stride, i,
                           images.column_stride);
    }
    template <typename Sums> __device__ void store(int row, bool is_wanted, const Sums &sums) const
    {
        uint64_t wanted = inside(row, is_wanted);
#pragma unroll
        for (int i = 0; i < Count; i++)
            Pixel::of(sums[i]).store(bit_of(wanted, i), start + row * images.row_stride, i,
                                     images.column_stride);
    }
};

struct item {
    uint32_t image;
    int tile, first_step, end_step;

    __device__ item(const depthwise_arguments &a, uint32_t number)
        : image(number / a.tiles / a.strips), tile(static_cast<int>(number % a.tiles)),
          first_step(a.first_step + static_cast<int>(number / a.tiles % a.strips) * a.strip_steps),
          end_step(min(first_step + a.strip_steps, a.end_step))
    {
    }
};

static __device__ uint32_t thread_number()
{
    return blockIdx.x * DEPTHWISE_THREADS + threadIdx.x;
}

static __device__ int tap_index(const depthwise_arguments &a, int row, int column)
{
    return a.first_tap + row * a.tap_row_stride + column * a.tap_column_stride;
}

/* ---- The forward pass and the data gradient ---- */

/* A thread's own filters lie far from its neighbours', so the block reads all of them together.
 * Returns where this thread's begin. */
template <typename S>
static __device__ const typename S::element *stage_filters(const depthwise_arguments &a)
{
    __shared__ typename S::element staged[DEPTHWISE_THREADS * S::channels * S::rows * S::columns];
    uint32_t own = S::channels * a.tap_rows * a.tap_columns;
    uint32_t total = a.lanes * own;
    uint32_t index = (blockIdx.x * DEPTHWISE_THREADS % a.lanes * own + threadIdx.x) % total;
    uint32_t advance = DEPTHWISE_THREADS % total;

#pragma unroll 8
    for (uint32_t i = 0; i < own; i++) {
        staged[i * DEPTHWISE_THREADS + threadIdx.x] =
            static_cast<const typename S::element *>(a.filter)[index];
        index += advance;
        index -= index >= total ? total : 0;
    }
    __syncthreads();
    return staged + threadIdx.x * own;
}

template <typename S> struct convolution {
    using pixel = typename S::pixel;
    using rows_of_step = pixel[S::down][S::inputs];

    const depthwise_arguments &a;
    const float (&filter)[S::rows][S::columns][S::channels];
    window<pixel, S::inputs> from;
    window<pixel, S::tile> to;
    float sums[S::open_rows][S::tile][S::channels] = {};
    float probe = 0; /* becomes NaN with the first output that is not finite */

    __device__ void load(int step, bool is_wanted, rows_of_step &rows) const
    {
#pragma unroll
        for (int q = 0; q < S::down; q++)
            from.load(step * S::down + q, is_wanted, rows[q]);
    }

    __device__ void add_row(int q, const pixel (&inputs)[S::inputs])
    {
#pragma unroll
        for (int i = 0; i < S::open_rows; i++)
#pragma unroll
            for (int s = 0; s < S::columns; s++)
#pragma unroll
                for (int j = 0; j < S::tile; j++)
#pragma unroll
                    for (int c = 0; c < S::channels; c++)
                        if (S::tap_row(q, i) < S::rows && S::input_of(j, s) >= 0)
                            sums[i][j][c] +=
                                filter[S::tap_row(q, i)][s][c] * inputs[S::input_of(j, s)].get(c);
    }

    /* Writes the rows that the step has finished, and moves the others up. */
    __device__ void finish(int step, bool is_wanted)
    {
#pragma unroll
        for (int i = 0; i < S::up; i++)
            to.store(step * S::up + i, is_wanted, sums[i]);
#pragma unroll
        for (int i = 0; i < S::open_rows; i++)
#pragma unroll
            for (int j = 0; j < S::tile; j++)
#pragma unroll
                for (int c = 0; c < S::channels; c++) {
                    if (i < S::up)
                        probe += sums[i][j][c] * 0;
                    sums[i][j][c] = i + S::up < S::open_rows ? sums[i + S::up][j][c] : -0.0F;
                }
    }

    /* The steps before the strip write nothing, and those in the padding add nothing. */
    __device__ void run(const item &strip)
    {
        int first_inside = (max(-a.from.first_row, 0)) / S::down;
        int end_inside = (a.from.rows - a.from.first_row + S::down - 1) / S::down;
        int step = max(strip.first_step - (S::depth - 1), min(first_inside, strip.first_step));
        int end = min(end_inside, strip.end_step);
        rows_of_step rows;
        rows_of_step next;

        load(step, step < end, next);
        for (; step < end; step++) {
            memcpy(rows, next, sizeof rows);
            load(step + 1, step + 1 < end, next);
#pragma unroll
            for (int q = 0; q < S::down; q++)
                add_row(q, rows[q]);
            finish(step, step >= strip.first_step);
        }
#pragma unroll 1
        for (; step < strip.end_step; step++)
            finish(step, step >= strip.first_step);
    }

    /* Computes one output pixel from the filter's own taps alone. */
    __device__ pixel output_at(int row, int column, const typename S::element *staged) const
    {
        int taps = a.tap_rows * a.tap_columns;
        float sum[S::channels] = {};

#pragma unroll 1
        for (int tap = 0; tap < taps; tap++) {
            int r = tap / a.tap_columns;
            int s = tap % a.tap_columns;
            int input_row = S::up > 1 ? (row - r) / S::up : (row - (S::depth - 1)) * S::down + r;
            int input = S::input_of(column, s);
            bool is_tap = (row - r) % S::up == 0 && input >= 0;
            pixel value;
            value.load(bit_of(from.inside(input_row, is_tap), max(input, 0)),
                       from.start + input_row * a.from.row_stride, input, a.from.column_stride);
#pragma unroll
            for (int c = 0; c < S::channels; c++)
                sum[c] += is_tap ? staged[c * taps + tap_index(a, r, s)].get() * value.get(c) : 0;
        }
        return pixel::of(sum);
    }

    /* A smaller filter is filled up with zeros, which would spread an infinite input further than
     * the filter reaches. */
    __device__ void redo(const item &strip, const typename S::element *staged) const
    {
#pragma unroll 1
        for (int row = strip.first_step * S::up; row < strip.end_step * S::up; row++)
#pragma unroll 1
            for (int j = 0; j < S::tile; j++)
                output_at(row, j, staged)
                    .store(bit_of(to.inside(row, true), j), to.start + row * a.to.row_stride, j,
                           a.to.column_stride);
    }
};

template <typename S> static __device__ void convolve(const depthwise_arguments &a)
{
    const typename S::element *staged = stage_filters<S>(a);
    uint32_t lane = thread_number() % a.lanes;
    uint32_t worker = thread_number() / a.lanes;
    float filter[S::rows][S::columns][S::channels];

#pragma unroll
    for (int r = 0; r < S::rows; r++)
#pragma unroll
        for (int s = 0; s < S::columns; s++)
#pragma unroll
            for (int c = 0; c < S::channels; c++)
                filter[r][s][c] =
                    r < a.tap_rows && s < a.tap_columns
                        ? staged[c * a.tap_rows * a.tap_columns + tap_index(a, r, s)].get()
                        : 0;
    for (uint32_t number = worker; worker < a.workers && number < a.items; number += a.workers) {
        item strip(a, number);
        convolution<S> work = {
            a,
            filter,
            {a.from, strip.image, lane, strip.tile * (S::tile * S::down / S::up)},
            {a.to, strip.image, lane, strip.tile * S::tile}};
        work.run(strip);
        if (work.probe != 0 && a.tap_rows * a.tap_columns < S::rows * S::columns)
            work.redo(strip, staged);
    }
}

/* ---- The filter gradient ---- */

template <typename S> struct filter_gradient {
    using pixel = typename S::pixel;

    float sums[S::rows][S::columns][S::channels] = {};

    __device__ void add_row(int q, const pixel (&x)[S::inputs],
                            const float (&dy)[S::depth][S::tile][S::channels])
    {
#pragma unroll
        for (int j = 0; j < S::tile; j++)
#pragma unroll
            for (int i = 0; i < S::depth; i++)
#pragma unroll
                for (int s = 0; s < S::columns; s++)
#pragma unroll
                    for (int c = 0; c < S::channels; c++)
                        if (S::tap_row(q, i) < S::rows)
                            sums[S::tap_row(q, i)][s][c] +=
                                x[S::input_of(j, s)].get(c) * dy[i][j][c];
    }

    /* Moves the rows of dy up, and makes `row` the last. */
    static __device__ void push(float (&dy)[S::depth][S::tile][S::channels],
                                const pixel (&row)[S::tile])
    {
#pragma unroll
        for (int i = 0; i < S::depth; i++)
#pragma unroll
            for (int j = 0; j < S::tile; j++)
#pragma unroll
                for (int c = 0; c < S::channels; c++)
                    dy[i][j][c] = i + 1 < S::depth ? dy[i + 1][j][c] : row[j].get(c);
    }

    __device__ void add_strip(const depthwise_arguments &a, const item &strip, uint32_t lane)
    {
        window<pixel, S::inputs> x(a.from, strip.image, lane, strip.tile * S::tile * S::down);
        window<pixel, S::tile> dy(a.to, strip.image, lane, strip.tile * S::tile);
        float dy_rows[S::depth][S::tile][S::channels] = {};
        pixel x_rows[S::down][S::inputs];
        pixel next_x[S::down][S::inputs];
        pixel next_dy[S::tile];

#pragma unroll
        for (int i = 0; i < S::depth - 1; i++) {
            dy.load(strip.first_step + i, true, next_dy);
            push(dy_rows, next_dy);
        }
        auto load = [&](int step) {
            dy.load(step + S::depth - 1, step < strip.end_step, next_dy);
#pragma unroll
            for (int q = 0; q < S::down; q++)
                x.load(step * S::down + q, step < strip.end_step, next_x[q]);
        };
        load(strip.first_step);
        for (int step = strip.first_step; step < strip.end_step; step++) {
            push(dy_rows, next_dy);
            memcpy(x_rows, next_x, sizeof x_rows);
            load(step + 1);
#pragma unroll
            for (int q = 0; q < S::down; q++)
                add_row(q, x_rows[q], dy_rows);
        }
    }
};

template <typename S> static __device__ void sum_for_filter(const depthwise_arguments &a)
{
    uint32_t lane = thread_number() % a.lanes;
    uint32_t worker = thread_number() / a.lanes;
    filter_gradient<S> gradient;

    if (worker >= a.workers)
        return;
    for (uint32_t number = worker; number < a.items; number += a.workers)
        gradient.add_strip(a, item(a, number), lane);

    uint64_t first = static_cast<uint64_t>(worker) * a.tap_rows * a.tap_columns * a.channels;
    char *own = reinterpret_cast<char *>(a.partial_sums + first + lane * S::channels);
#pragma unroll
    for (int r = 0; r < S::rows; r++)
#pragma unroll
        for (int s = 0; s < S::columns; s++)
            pixel<f32, S::channels>::of(gradient.sums[r][s])
                .store(r < a.tap_rows && s < a.tap_columns, own, tap_index(a, r, s),
                       a.channels * sizeof(float));
}

/* The order of the additions is fixed, so the result is the same in every run. */
template <typename Element> static __device__ void add_partial_sums(const depthwise_arguments &a)
{
    __shared__ float parts[KERNEL_THREADS];
    uint32_t taps = a.tap_rows * a.tap_columns;
    uint32_t count = taps * a.channels;
    uint32_t index = blockIdx.x * a.sums_per_block + threadIdx.x % a.sums_per_block;
    uint32_t slices = KERNEL_THREADS / a.sums_per_block;
    float sum = 0;

#pragma unroll 8
    for (uint32_t worker = threadIdx.x / a.sums_per_block; worker < a.workers; worker += slices)
        sum += a.partial_sums[static_cast<uint64_t>(worker) * count + min(index, count - 1)];
    parts[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= a.sums_per_block || index >= count)
        return;
    for (uint32_t slice = 1; slice < slices; slice++)
        sum += parts[slice * a.sums_per_block + threadIdx.x];
    static_cast<Element *>(a.filter)[index % a.channels * taps + index / a.channels].set(sum);
}

#define DEFINE_PASS(type, name, pass, function, ...)                                        \
    extern "C" __global__ __launch_bounds__(DEPTHWISE_THREADS) void pass##_##name##_##type( \
        const __grid_constant__ depthwise_arguments a)                                      \
    {                                                                                       \
        function<shape<type, __VA_ARGS__>>(a);                                              \
    }

#define DEFINE_PASSES(type, name, rows, columns, channels, t_same, t_down, t_up, t_filter,       \
                      t_filter_down)                                                             \
    DEFINE_PASS(type, name, same, convolve, rows, columns, channels, t_same, 1, 1)               \
    DEFINE_PASS(type, name, down, convolve, rows, columns, channels, t_down, 2, 1)               \
    DEFINE_PASS(type, name, up, convolve, rows, columns, channels, t_up, 1, 2)                   \
    DEFINE_PASS(type, name, filter, sum_for_filter, rows, columns, channels, t_filter, 1, 1)     \
    DEFINE_PASS(type, name, filter_down, sum_for_filter, rows, columns, channels, t_filter_down, \
                2, 1)

#define DEFINE_KERNELS(...) \
    DEFINE_PASSES(f16, __VA_ARGS__) DEFINE_PASSES(bf16, __VA_ARGS__) DEFINE_PASSES(f32, __VA_ARGS__)
DEPTHWISE_KERNELS(DEFINE_KERNELS)

#define DEFINE_ADDING(type)                                                       \
    KERNEL add_partial_sums_##type(const __grid_constant__ depthwise_arguments a) \
    {                                                                             \
        add_partial_sums<type>(a);                                                \
    }
DEFINE_ADDING(f16)
DEFINE_ADDING(bf16)
DEFINE_ADDING(f32)
