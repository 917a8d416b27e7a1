/* Gather, GEMM and scatter in one kernel. Rows go straight from where the index says into a
 * pipeline in shared memory, tensor cores multiply them, and each result row is added where it
 * belongs. */
#include "client/gpu/families/sparse/sparse_add.h"

#if __CUDA_ARCH__ >= 800

#define WARP 32
#define STEP_BYTES 32 /* along the sum, in one tensor-core instruction */

struct alignas(SPARSE_VECTOR_BYTES) four_floats {
    float values[4];
};

struct alignas(8) two_floats {
    float first, second;
};

/* Whether each operand's rows in memory run along the sum. With `Split`, each f32 is the sum of two
 * TF32 numbers, and three products keep nearly all of its precision. */
template <typename Element, bool LeftAlong, bool RightAlong, bool Split> struct form {
    using element = Element;
    static constexpr int bytes = sizeof(Element);
    static constexpr bool left_along = LeftAlong;
    static constexpr bool right_along = RightAlong;
    static constexpr bool split = Split;
};

using f16_nn = form<half_bits, true, false, false>;
using tf32_nn = form<float, true, false, false>;
using tf32_nt = form<float, true, true, false>;
using tf32_tn = form<float, false, false, false>;
using f32_nn = form<float, true, false, true>;
using f32_nt = form<float, true, true, true>;
using f32_tn = form<float, false, false, true>;

template <int M, int N, int WarpsM, int WarpsN, int WarpsDepth, int DepthBytes> struct tile {
    static constexpr int m = M;
    static constexpr int n = N;
    static constexpr int warps_m = WarpsM;
    static constexpr int warps_n = WarpsN;
    static constexpr int warps_depth = WarpsDepth;
    static constexpr int depth_bytes = DepthBytes;
    static constexpr int pieces_m = M / WarpsM / 16; /* a warp's, of 16 by 16 */
    static constexpr int pieces_n = N / WarpsN / 16;
};

/* One operand's part of a stage in shared memory: `Count` of the tile's rows or columns. */
template <typename Element, bool Along, int Count, int DepthBytes> struct panel {
    using element = Element;
    static constexpr int element_bytes = sizeof(Element);
    static constexpr bool along = Along;
    static constexpr int rows = Along ? Count : DepthBytes / element_bytes;
    static constexpr int row_vectors =
        (Along ? DepthBytes : Count * element_bytes) / SPARSE_VECTOR_BYTES;
    static constexpr int pitch =
        Along ? SPARSE_PITCH_ALONG_SUM(DepthBytes) : SPARSE_PITCH_ACROSS_SUM(Count, element_bytes);
    static constexpr int bytes = rows * pitch;
};

struct range {
    int first, end;
};

extern __shared__ vector shared_vectors[];

static __device__ char *shared_at(int offset)
{
    return reinterpret_cast<char *>(shared_vectors) + offset;
}

static __device__ uint32_t shared_address(int offset)
{
    return static_cast<uint32_t>(__cvta_generic_to_shared(shared_at(offset)));
}

/* Where a row is in its matrix, or -1 past the end. */
static __device__ int find_row(const sparse_matrix &matrix, range rows, int row)
{
    row += rows.first;
    return row >= rows.end ? -1 : matrix.index ? matrix.index[row] : row;
}

template <typename Element>
static __device__ Element *element_at(const sparse_matrix &matrix, int row, int column)
{
    return reinterpret_cast<Element *>(matrix.data) + static_cast<int64_t>(row) * matrix.columns +
           column;
}

template <typename Element>
static __device__ __noinline__ void load_narrow(int offset, const Element *from, int count)
{
    for (int i = 0; i < SPARSE_VECTOR_BYTES / static_cast<int>(sizeof(Element)); i++)
        reinterpret_cast<Element *>(shared_at(offset))[i] = i < count ? from[i] : 0;
}

/* Starts copying a panel, with zeros for what lies outside the ranges. */
template <typename Panel>
static __device__ void load_panel(int offset, const sparse_matrix &matrix, range across,
                                  range along)
{
    using element = typename Panel::element;
    constexpr int rows_at_once = KERNEL_THREADS / Panel::row_vectors;
    constexpr int rounds = (Panel::rows + rows_at_once - 1) / rows_at_once;
    range rows = Panel::along ? across : along;
    range columns = Panel::along ? along : across;
    int first_row = static_cast<int>(threadIdx.x / Panel::row_vectors);
    int byte = static_cast<int>(threadIdx.x % Panel::row_vectors) * SPARSE_VECTOR_BYTES;
    int column = columns.first + byte / Panel::element_bytes;
    int found[rounds];

    if (first_row >= Panel::rows)
        return;
#pragma unroll
    for (int i = 0; i < rounds; i++)
        found[i] = column < columns.end ? find_row(matrix, rows, first_row + i * rows_at_once) : -1;
#pragma unroll
    for (int i = 0; i < rounds; i++) {
        int to = offset + (first_row + i * rows_at_once) * Panel::pitch + byte;
        const element *from = element_at<element>(matrix, found[i], column);
        if (found[i] < 0)
            *reinterpret_cast<vector *>(shared_at(to)) = {};
        else if (matrix.is_wide)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)),
                         "l"(from));
        else
            load_narrow(to, from, columns.end - column);
    }
}

static __device__ void end_stage()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Until all threads have the oldest stage that is on its way. */
static __device__ void await_stage(int stages)
{
    if (stages == 2)
        asm volatile("cp.async.wait_group 0;" ::: "memory");
    else if (stages == 3)
        asm volatile("cp.async.wait_group 1;" ::: "memory");
    else
        asm volatile("cp.async.wait_group 2;" ::: "memory");
    __syncthreads();
}

/* A warp's 16 rows or columns from `first` on, for one step. Words 0 and 1 are the first and the
 * second eight of them, and words 2 and 3 the same for the second half of the step. */
template <typename Panel> static __device__ vector load_fragment(int offset, int first, int step)
{
    constexpr int depth = STEP_BYTES / Panel::element_bytes;
    int lane = static_cast<int>(threadIdx.x % WARP);
    vector fragment;
    uint32_t *w = fragment.words;

    if constexpr (Panel::along) {
        offset += (first + lane % 16) * Panel::pitch + step * STEP_BYTES +
                  lane / 16 * SPARSE_VECTOR_BYTES;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                     : "r"(shared_address(offset)));
    } else if constexpr (Panel::element_bytes == 2) {
        offset +=
            (step * depth + lane % 8 + lane / 16 * 8) * Panel::pitch + (first + (lane & 8)) * 2;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                     : "r"(shared_address(offset)));
    } else {
        offset += (step * depth + lane % 4) * Panel::pitch + (first + lane / 4) * 4;
#pragma unroll
        for (int i = 0; i < 4; i++)
            w[i] = *reinterpret_cast<const uint32_t *>(
                shared_at(offset + i / 2 * 4 * Panel::pitch + i % 2 * 32));
    }
    return fragment;
}

/* A fragment as the tensor cores take it, and for a split form what that rounding has left over. */
struct factor {
    vector high, low;
};

template <typename Form> static __device__ factor prepare_factor(vector fragment)
{
    factor result = {fragment, {}};

#pragma unroll
    for (int i = 0; Form::bytes == 4 && i < 4; i++) {
        float value;
        float high;
        memcpy(&value, &fragment.words[i], sizeof value);
        asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(result.high.words[i]) : "f"(value));
        memcpy(&high, &result.high.words[i], sizeof high);
        if constexpr (Form::split)
            asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(result.low.words[i]) : "f"(value - high));
    }
    return result;
}

#define MMA(shape_and_types)                                                                  \
    asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
        "{%0, %1, %2, %3};"                                                                   \
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                              \
        : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]),     \
          "r"(right.words[half]), "r"(right.words[half + 2]))

/* 16 rows by the first or the second eight of the right fragment's columns. */
template <typename Form>
static __device__ void add_product(float *sum, const vector &left, const vector &right, int half)
{
    if constexpr (Form::bytes == 2)
        MMA("m16n8k16.row.col.f32.f16.f16.f32");
    else
        MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
}

template <typename Form>
static __device__ void add_factors(float *sum, const factor &left, const factor &right, int half)
{
    if constexpr (Form::split) {
        /* Tensor cores truncate as they add, so the running sum is kept out of them. */
        float part[4] = {};
        add_product<Form>(part, left.low, right.high, half);
        add_product<Form>(part, left.high, right.low, half);
        add_product<Form>(part, left.high, right.high, half);
#pragma unroll
        for (int i = 0; i < 4; i++)
            sum[i] += part[i];
    } else {
        add_product<Form>(sum, left.high, right.high, half);
    }
}

template <typename Element>
static __device__ __noinline__ void add_narrow(Element *to, vector result, int count)
{
    Element elements[SPARSE_VECTOR_BYTES / sizeof(Element)];

    memcpy(elements, &result, sizeof elements);
#pragma unroll
    for (int i = 0; i < SPARSE_VECTOR_BYTES / static_cast<int>(sizeof(Element)); i++)
        if (i < count)
            add_to(to + i, elements[i]);
}

/* One block's tile of the output, over its part of the sum. */
template <typename Form, typename Tile> struct block {
    using element = typename Form::element;
    using left_panel = panel<element, Form::left_along, Tile::m, Tile::depth_bytes>;
    using right_panel = panel<element, Form::right_along, Tile::n, Tile::depth_bytes>;
    static constexpr int stage_bytes = left_panel::bytes + right_panel::bytes;
    static constexpr int stage_depth = Tile::depth_bytes / Form::bytes;
    static constexpr int result_pitch = SPARSE_PITCH_ACROSS_SUM(Tile::n, 4);

    const fused_arguments &a;
    range rows, columns, depth;
    int warp_row, warp_column, warp_step;
    float sums[Tile::pieces_m][2 * Tile::pieces_n][4];

    __device__ void load(int slot, int chunk)
    {
        range along = {depth.first + chunk * stage_depth, depth.end};

        if (along.first < along.end) {
            load_panel<left_panel>(slot * stage_bytes, a.left, rows, along);
            load_panel<right_panel>(slot * stage_bytes + left_panel::bytes, a.right, columns,
                                    along);
        }
        end_stage();
    }

    __device__ void add_step(int offset, int step)
    {
        factor lefts[Tile::pieces_m];

#pragma unroll
        for (int i = 0; i < Tile::pieces_m; i++)
            lefts[i] =
                prepare_factor<Form>(load_fragment<left_panel>(offset, warp_row + 16 * i, step));
#pragma unroll
        for (int j = 0; j < Tile::pieces_n; j++) {
            factor right = prepare_factor<Form>(
                load_fragment<right_panel>(offset + left_panel::bytes, warp_column + 16 * j, step));
#pragma unroll
            for (int i = 0; i < 2 * Tile::pieces_m; i++)
                add_factors<Form>(sums[i / 2][2 * j + i % 2], lefts[i / 2], right, i % 2);
        }
    }

    __device__ void add_up()
    {
        int chunks = (depth.end - depth.first + stage_depth - 1) / stage_depth;
        int filling = 0;

        /* The first rounds only fill the pipeline. */
        for (int chunk = 1 - a.stages; chunk < chunks; chunk++) {
            if (chunk >= 0)
                await_stage(a.stages);
            load(filling, chunk + a.stages - 1);
            filling = filling + 1 == a.stages ? 0 : filling + 1;
            if (chunk < 0)
                continue;
#pragma unroll
            for (int step = 0; step < Tile::depth_bytes / STEP_BYTES; step += Tile::warps_depth)
                add_step(filling * stage_bytes, step + warp_step);
        }
    }

    /* Through shared memory, so that whole rows go out together. */
    __device__ void stage_results()
    {
        int lane = static_cast<int>(threadIdx.x % WARP);
        int first = (warp_step * Tile::m + warp_row + lane / 4) * result_pitch +
                    (warp_column + lane % 4 * 2) * 4;

        __syncthreads();
#pragma unroll
        for (int i = 0; i < 2 * Tile::pieces_m; i++) {
#pragma unroll
            for (int j = 0; j < 2 * Tile::pieces_n; j++)
                *reinterpret_cast<two_floats *>(
                    shared_at(first + 8 * i * result_pitch + 32 * j)) = {
                    sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]};
        }
        __syncthreads();
    }

    static __device__ vector read_result(int row, int column)
    {
        constexpr int count = SPARSE_VECTOR_BYTES / Form::bytes;
        float values[count] = {};
        vector packed;

#pragma unroll
        for (int i = 0; i < Tile::warps_depth * count; i += 4) {
            four_floats part = *reinterpret_cast<const four_floats *>(
                shared_at((i / count * Tile::m + row) * result_pitch + (column + i % count) * 4));
#pragma unroll
            for (int j = 0; j < 4; j++)
                values[i % count + j] += part.values[j];
        }
        if constexpr (Form::bytes == 4) {
            memcpy(&packed, values, sizeof packed);
        } else {
#pragma unroll
            for (int i = 0; i < count; i += 2)
                asm("cvt.rn.f16x2.f32 %0, %1, %2;"
                    : "=r"(packed.words[i / 2])
                    : "f"(values[i + 1]), "f"(values[i]));
        }
        return packed;
    }

    __device__ void add_results()
    {
        constexpr int count = SPARSE_VECTOR_BYTES / Form::bytes;
        constexpr int rows_at_once = KERNEL_THREADS / (Tile::n / count);
        constexpr int rounds = (Tile::m + rows_at_once - 1) / rows_at_once;
        int first_row = static_cast<int>(threadIdx.x / (Tile::n / count));
        int column = static_cast<int>(threadIdx.x % (Tile::n / count)) * count;
        int room = first_row < Tile::m ? columns.end - columns.first - column : 0;
        int found[rounds];

#pragma unroll
        for (int i = 0; i < rounds; i++)
            found[i] = room > 0 ? find_row(a.sum, rows, first_row + i * rows_at_once) : -1;
#pragma unroll
        for (int i = 0; i < rounds; i++) {
            if (found[i] < 0)
                continue;
            element *to = element_at<element>(a.sum, found[i], columns.first + column);
            vector result = read_result(first_row + i * rows_at_once, column);
            if (a.sum.is_wide)
                add_to(to, result);
            else
                add_narrow(to, result, room);
        }
    }
};

/* Blocks that read the same rows come together, so that the L2 cache serves all but the first. */
template <typename Form, typename Tile> static __device__ void multiply(const fused_arguments &a)
{
    int tiles_n = (a.n + Tile::n - 1) / Tile::n;
    int tiles_m = (a.m + Tile::m - 1) / Tile::m;
    int number = static_cast<int>(blockIdx.x);
    int first = number / tiles_n / tiles_m * a.block_depth;
    int warp = static_cast<int>(threadIdx.x / WARP);
    block<Form, Tile> own = {
        a,
        {number / tiles_n % tiles_m * Tile::m, a.m},
        {number % tiles_n * Tile::n, a.n},
        {first, a.depth - first < a.block_depth ? a.depth : first + a.block_depth},
        warp % Tile::warps_m * Tile::pieces_m * 16,
        warp / Tile::warps_m % Tile::warps_n * Tile::pieces_n * 16,
        warp / (Tile::warps_m * Tile::warps_n),
        {},
    };

    own.add_up();
    own.stage_results();
    own.add_results();
}

#define FUSED_KERNEL(name, id, ...)                     \
    KERNEL_OF(2) fused_##name##_##id(fused_arguments a) \
    {                                                   \
        multiply<name, tile<__VA_ARGS__>>(a);           \
    }
#define ROW_KERNELS(...)               \
    FUSED_KERNEL(f16_nn, __VA_ARGS__)  \
    FUSED_KERNEL(tf32_nn, __VA_ARGS__) \
    FUSED_KERNEL(tf32_nt, __VA_ARGS__) \
    FUSED_KERNEL(f32_nn, __VA_ARGS__)  \
    FUSED_KERNEL(f32_nt, __VA_ARGS__)
#define SUM_KERNELS(...)               \
    FUSED_KERNEL(tf32_tn, __VA_ARGS__) \
    FUSED_KERNEL(f32_tn, __VA_ARGS__)

SPARSE_ROW_TILES(ROW_KERNELS)
SPARSE_SUM_TILES(SUM_KERNELS)
#endif
