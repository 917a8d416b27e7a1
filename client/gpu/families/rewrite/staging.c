#include "client/gpu/families/rewrite/staging.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "client/gpu/families/rewrite/staging_arguments.h"
#include "client/gpu/families/transpose/copy.h"
#include "proto/rewrites/conv_rewrites.h"

EMBED_KERNELS(staging_kernels, "client/gpu/families/rewrite/staging.fatbin");

/* A thread takes several positions only if this many threads remain, which fill a GPU. */
#define MANY_THREADS 250000
#define MOST_THREAD_POSITIONS 16
#define MANY_CHANNELS 8
#define WARP_THREADS 32

static int element_bytes(const struct staging *step)
{
    return dtypes[step->tensor->dtype].bytes;
}

static struct divisor divisor_of(int64_t value)
{
    uint32_t shift = 0;

    while (INT64_C(1) << shift < value)
        shift++;
    return (struct divisor){(uint32_t)value, shift,
                            (uint32_t)((UINT64_C(1) << (32 + shift)) / (uint64_t)value + 1)};
}

static bool launch(const struct staging *step, const char *kernel, int64_t threads,
                   const void *arguments, CUstream stream, struct error *error)
{
    uint32_t blocks = (uint32_t)howmany(threads, KERNEL_THREADS);

    if (threads > INT32_MAX - KERNEL_THREADS)
        return fail(error, STATUS_UNSUPPORTED, "a tensor is too large to be staged");
    return gpu_launch(step->gpu,
                      (struct kernel_launch){step->module, kernel, blocks, .stream = stream},
                      arguments, error);
}

/* ---- A product's matrices ---- */

bool staging_has_pieces(const struct staging *step)
{
    for (int d = 0; step->rewrite->pieces.count > 1 && d < MATRIX_RANK; d++)
        if (step->buffer->matrix.axes[d] == step->rewrite->pieces.axis)
            return true;
    return false;
}

static struct lines lines_of(void *data, const int64_t *sizes, const int64_t *strides, int bytes)
{
    return (struct lines){data,     sizes[0] * bytes,   sizes[1],
                          sizes[2], strides[1] * bytes, strides[2] * bytes};
}

/* Returns the part of the caller's buffer that a piece has. */
static struct lines lines_of_piece(const struct staging *step, char *data, int64_t piece)
{
    const struct matrix_layout *matrix = &step->buffer->matrix;
    const struct pieces *pieces = &step->rewrite->pieces;
    int64_t sizes[MATRIX_RANK];

    for (int d = 0; d < MATRIX_RANK; d++) {
        enum product_axis axis = matrix->axes[d];
        int64_t start = axis == pieces->axis ? piece * pieces->inner_sizes[axis] : 0;
        sizes[d] = MIN(pieces->sizes[axis] - start, pieces->inner_sizes[axis]);
        data += start * matrix->strides[d] * element_bytes(step);
    }
    return lines_of(data, sizes, matrix->strides, element_bytes(step));
}

static struct lines staged_lines(const struct staging *step, void *staged)
{
    const struct matrix_layout *matrix = &step->buffer->matrix;
    int64_t sizes[MATRIX_RANK];

    for (int d = 0; d < MATRIX_RANK; d++)
        sizes[d] = step->rewrite->pieces.inner_sizes[matrix->axes[d]];
    return lines_of(staged, sizes, matrix->staged_strides, element_bytes(step));
}

static bool copy_lines(const struct staging *step, struct lines from, struct lines to,
                       CUstream stream, struct error *error)
{
    bool is_aligned = ((intptr_t)to.data | to.stride | to.batch_stride) % CHUNK_BYTES == 0;
    int64_t line_chunks = howmany(to.length + (is_aligned ? 0 : CHUNK_BYTES - 1), CHUNK_BYTES);
    int64_t chunks = line_chunks * to.count * to.batch;
    struct lines_arguments arguments = {from,
                                        to,
                                        from.data + (from.batch - 1) * from.batch_stride +
                                            (from.count - 1) * from.stride + from.length,
                                        divisor_of(line_chunks),
                                        divisor_of(to.count),
                                        (uint32_t)chunks};

    return (chunks <= INT32_MAX ||
            fail(error, STATUS_UNSUPPORTED, "a matrix is too large to be staged")) &&
           launch(step, "copy_lines", howmany(chunks, CHUNKS_PER_THREAD), &arguments, stream,
                  error);
}

/* ---- A convolution's tensors ---- */

/* Says whether a vector's channels lie far apart in the tensor. A warp then takes many positions
 * and only one 32-byte sector of each, so that it uses whole sectors on both sides. */
static bool has_planes(const struct window_layout *layout)
{
    return layout->channels >= MANY_CHANNELS &&
           layout->axes[MAX_SPATIAL - 1].stride < layout->channel_stride;
}

static bool copy_windows(const struct staging *step, enum staging_direction direction, void *data,
                         void *staged, CUstream stream, struct error *error)
{
    const struct window_layout *layout = &step->buffer->windows;
    int bytes = element_bytes(step);
    int length = windows_width(layout) * bytes % CHUNK_BYTES == 0 ? CHUNK_BYTES / bytes : 1;
    int64_t vectors = windows_width(layout) / length;
    bool is_planar = has_planes(layout);
    int64_t near_vectors = !is_planar ? vectors : vectors % 2 == 0 ? 2 : 1;
    int64_t near_positions = is_planar ? WARP_THREADS / near_vectors : 1;
    int64_t positions = layout->groups * layout->staged_items * windows_positions(layout);
    int64_t each = MIN(MAX(positions * vectors / MANY_THREADS, 1), MOST_THREAD_POSITIONS);
    int64_t apart = roundup(howmany(positions, each), near_positions);
    struct windows_arguments arguments = {.tensor = data,
                                          .staged = staged,
                                          .layout = *layout,
                                          .near_vectors = divisor_of(near_vectors),
                                          .near_positions = divisor_of(near_positions),
                                          .far_vectors = divisor_of(vectors / near_vectors),
                                          .staged_items = divisor_of(layout->staged_items),
                                          .staged_channels = divisor_of(layout->staged_channels),
                                          .channels = divisor_of(layout->channels),
                                          .vectors = (uint32_t)vectors,
                                          .position_count = (uint32_t)positions,
                                          .thread_positions = (uint32_t)apart};
    char kernel[32];

    for (int d = 0; d < MAX_SPATIAL; d++) {
        arguments.positions[d] = divisor_of(layout->axes[d].positions);
        arguments.taps[d] = divisor_of(layout->axes[d].taps);
    }
    snprintf(kernel, sizeof kernel, "%s_%dx%d", direction == INTO_WORKSPACE ? "gather" : "scatter",
             length, bytes);
    return launch(step, kernel, apart * vectors, &arguments, stream, error);
}

static bool is_transpose(const struct staging *step)
{
    const struct window_layout *layout = &step->buffer->windows;

    return !step->is_product && windows_only_move_channels(layout) &&
           tensor_is_packed(step->tensor, false);
}

static bool prepare_transpose(struct staging *step, bool is_output, struct error *error)
{
    const struct window_layout *layout = &step->buffer->windows;
    int64_t sizes[] = {layout->channels, windows_positions(layout)};
    int64_t alignments[] = {step->tensor->alignment_bytes, STAGED_ALIGNMENT_BYTES};
    struct problem transpose;
    char line[160];

    snprintf(line, sizeof line,
             "transpose x=%" PRId64 "x%" PRId64 "x%" PRId64 " perm=0,2,1 dtype=%s align=%" PRId64
             ",%" PRId64,
             layout->items, sizes[is_output], sizes[!is_output], dtypes[step->tensor->dtype].name,
             alignments[is_output], alignments[!is_output]);
    if (!problem_parse(line, &transpose, error))
        return false;
    struct choice choice = copy_default_choice(&transpose.graph);
    step->transpose = op_prepare(step->gpu, &copy_backend, &transpose.graph, &choice, NULL, error);
    return step->transpose;
}

/* ---- Either kind ---- */

bool staging_prepare(struct staging *step, const pretune_op *op, const struct rewrite *rewrite,
                     int index, struct error *error)
{
    *step = (struct staging){rewrite, &rewrite->buffers[index], &op->graph.tensors[index], op->gpu,
                             .is_product = op->graph.operations[0].kind == OP_MATMUL};
    if (!step->buffer->is_staged)
        return true;
    if (is_transpose(step))
        return prepare_transpose(step, graph_is_output(&op->graph, index), error);
    return op->gpu->profile || (step->module = gpu_module(op->gpu, staging_kernels, error));
}

void staging_release(struct staging *step)
{
    pretune_op_destroy(step->transpose);
}

void *staging_inner_address(const struct staging *step, void *data, void *workspace, int64_t piece)
{
    if (step->buffer->is_staged)
        return (char *)workspace + step->buffer->offset_bytes;
    return step->is_product ? lines_of_piece(step, data, piece).data : data;
}

bool staging_copy(const struct staging *step, enum staging_direction direction, void *data,
                  const struct operands *operands, int64_t piece, struct error *error)
{
    void *staged = staging_inner_address(step, data, operands->workspace, piece);
    bool goes_in = direction == INTO_WORKSPACE;

    if (!step->buffer->is_staged)
        return true;
    if (step->transpose) {
        void *buffers[] = {goes_in ? data : staged, goes_in ? staged : data};
        return op_queue(step->transpose, &(struct operands){buffers, .stream = operands->stream},
                        error);
    }
    if (!step->is_product)
        return copy_windows(step, direction, data, staged, operands->stream, error);
    struct lines sides[] = {lines_of_piece(step, data, piece), staged_lines(step, staged)};
    return copy_lines(step, sides[!goes_in], sides[goes_in], operands->stream, error);
}
