#include "proto/rewrites/padding.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "proto/types/matmul.h"

/* This leaves the inner problem the workspace that NVIDIA recommends. */
#define MOST_STAGED_BYTES (DEFAULT_SCRATCH_BYTES - 32 * MIB)
#define MOST_PIECES 1024
#define PIECE_MULTIPLE 128 /* a whole number of tiles */
#define CACHE_LINE_BYTES 128
#define LONG_LINE_BYTES 1024

static int element_bytes(const struct graph *graph, int index)
{
    return dtypes[graph->tensors[index].dtype].bytes;
}

static struct matrix_layout layout_of(const struct graph *graph, int index)
{
    const struct matmul_attributes *matmul = &graph->operations[0].matmul;
    const enum product_axis plain[][2] = {[MATMUL_A] = {AXIS_M, AXIS_K},
                                          [MATMUL_B] = {AXIS_K, AXIS_N},
                                          [MATMUL_C] = {AXIS_M, AXIS_N}};

    if (index == MATMUL_BIAS)
        return (struct matrix_layout){{AXIS_M, AXIS_NONE, AXIS_NONE}, .strides = {1}};
    struct blas_matrix matrix = matmul_matrix(graph, index);
    bool swaps =
        (index == MATMUL_A && matmul->transpose_a) || (index == MATMUL_B && matmul->transpose_b);
    bool has_batch = matrix.batch > 1 && matrix.batch_stride != 0;
    return (struct matrix_layout){
        {plain[index][swaps], plain[index][!swaps], has_batch ? AXIS_BATCH : AXIS_NONE},
        .strides = {1, matrix.leading, has_batch ? matrix.batch_stride : 0}};
}

/* Pads each size that is the length of some matrix's lines. */
static void pad_sizes(const struct graph *graph, struct rewrite *rewrite)
{
    for (int i = 0; i < rewrite->buffer_count; i++) {
        int64_t *size = &rewrite->pieces.inner_sizes[rewrite->buffers[i].matrix.axes[0]];
        *size = roundup(*size, VECTOR_BYTES / element_bytes(graph, i));
    }
}

static bool needs_staging(const struct graph *graph, const struct rewrite *rewrite, int index)
{
    const struct matrix_layout *matrix = &rewrite->buffers[index].matrix;
    const struct pieces *pieces = &rewrite->pieces;
    bool needs = graph->tensors[index].alignment_bytes < VECTOR_BYTES;

    for (int d = 0; d < MATRIX_RANK; d++) {
        enum product_axis axis = matrix->axes[d];
        int64_t count = axis == pieces->axis ? pieces->count : 1;
        needs |= pieces->inner_sizes[axis] * count != pieces->sizes[axis] ||
                 (d > 0 && matrix->strides[d] * element_bytes(graph, index) % VECTOR_BYTES != 0);
    }
    return needs;
}

/* Decides which buffers are staged for the rewrite's pieces, and where. */
static void stage_buffers(const struct graph *graph, struct rewrite *rewrite)
{
    const int64_t *sizes = rewrite->pieces.inner_sizes;

    rewrite->staged_bytes = 0;
    for (int i = 0; i < rewrite->buffer_count; i++) {
        struct rewritten_buffer *buffer = &rewrite->buffers[i];
        struct matrix_layout *matrix = &buffer->matrix;
        int bytes = element_bytes(graph, i);
        int64_t line_bytes = sizes[matrix->axes[0]] * bytes;
        line_bytes =
            roundup(line_bytes, line_bytes >= LONG_LINE_BYTES ? CACHE_LINE_BYTES : VECTOR_BYTES);
        int64_t matrix_bytes = line_bytes * sizes[matrix->axes[1]];
        matrix->staged_strides[0] = 1;
        matrix->staged_strides[1] = line_bytes / bytes;
        matrix->staged_strides[2] = matrix->axes[2] == AXIS_BATCH ? matrix_bytes / bytes : 0;
        buffer->is_staged = false;
        if (needs_staging(graph, rewrite, i))
            rewrite_reserve(rewrite, buffer, matrix_bytes * sizes[matrix->axes[2]]);
    }
}

static struct rewrite cut_into(const struct graph *graph, const struct rewrite *whole,
                               enum product_axis axis, int64_t count)
{
    struct rewrite cut = *whole;
    int64_t size = whole->pieces.sizes[axis];
    int64_t length = roundup(howmany(size, count), axis == AXIS_BATCH ? 1 : PIECE_MULTIPLE);

    cut.pieces.axis = axis;
    cut.pieces.inner_sizes[axis] = length;
    cut.pieces.count = howmany(size, length);
    stage_buffers(graph, &cut);
    return cut;
}

/* Takes the fewest pieces that fit. If none do, the product stays whole. */
static void cut_to_fit(const struct graph *graph, struct rewrite *rewrite)
{
    static const enum product_axis axes[] = {AXIS_BATCH, AXIS_N, AXIS_M};
    int64_t count = (int64_t)howmany(rewrite->staged_bytes, MOST_STAGED_BYTES);

    for (; count > 1 && count <= MOST_PIECES; count += 1 + count / 16) {
        for (size_t i = 0; i < COUNT_OF(axes); i++) {
            struct rewrite cut = cut_into(graph, rewrite, axes[i], count);
            if (cut.staged_bytes <= MOST_STAGED_BYTES) {
                *rewrite = cut;
                return;
            }
        }
    }
}

/* Returns the alignment that a buffer has in every piece. */
static int64_t inner_alignment(const struct graph *graph, const struct rewrite *rewrite, int index)
{
    const struct rewritten_buffer *buffer = &rewrite->buffers[index];
    const struct pieces *pieces = &rewrite->pieces;
    int64_t bits = graph->tensors[index].alignment_bytes;

    if (buffer->is_staged)
        return STAGED_ALIGNMENT_BYTES;
    for (int d = 0; pieces->count > 1 && d < MATRIX_RANK; d++)
        if (buffer->matrix.axes[d] == pieces->axis)
            bits |= pieces->inner_sizes[pieces->axis] * buffer->matrix.strides[d] *
                    element_bytes(graph, index);
    return bits & -bits;
}

static void write_inner(const struct graph *graph, struct rewrite *rewrite)
{
    struct text text = text_on(rewrite->inner.text, sizeof rewrite->inner.text);
    const int64_t *sizes = rewrite->pieces.inner_sizes;
    int64_t alignments[REWRITE_MAX_BUFFERS];

    text_add(&text, "matmul m=%" PRId64 " n=%" PRId64 " k=%" PRId64 " batch=%" PRId64,
             sizes[AXIS_M], sizes[AXIS_N], sizes[AXIS_K], sizes[AXIS_BATCH]);
    matmul_write_form(graph, &text);
    for (int i = 0; i < rewrite->buffer_count; i++) {
        const struct rewritten_buffer *buffer = &rewrite->buffers[i];
        const int64_t *strides =
            buffer->is_staged ? buffer->matrix.staged_strides : buffer->matrix.strides;
        if (i != MATMUL_BIAS)
            text_add(&text, " ld%c=%" PRId64 " stride_%c=%" PRId64, 'a' + i, strides[1], 'a' + i,
                     strides[2]);
        alignments[i] = inner_alignment(graph, rewrite, i);
    }
    words_write_each(&text, "align", alignments, rewrite->buffer_count, ',');
}

bool padding_apply(const struct graph *graph, struct rewrite *rewrite)
{
    const int64_t *c = graph->tensors[MATMUL_C].dims;
    const int64_t sizes[AXIS_COUNT] = {[AXIS_M] = c[2],
                                       [AXIS_N] = c[1],
                                       [AXIS_K] = graph->tensors[MATMUL_A].dims[1],
                                       [AXIS_BATCH] = c[0],
                                       [AXIS_NONE] = 1};

    memcpy(rewrite->pieces.sizes, sizes, sizeof sizes);
    memcpy(rewrite->pieces.inner_sizes, sizes, sizeof sizes);
    for (int i = 0; i < rewrite->buffer_count; i++)
        rewrite->buffers[i] = (struct rewritten_buffer){i, .matrix = layout_of(graph, i)};
    pad_sizes(graph, rewrite);
    stage_buffers(graph, rewrite);
    if (rewrite->staged_bytes == 0)
        return false;
    cut_to_fit(graph, rewrite);
    write_inner(graph, rewrite);
    return true;
}
