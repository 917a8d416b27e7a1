#include "client/gpu/families/transpose/copy.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "client/gpu/families/transpose/copy_planes.h"
#include "client/gpu/families/transpose/copy_rows.h"
#include "client/gpu/families/transpose/copy_shifted.h"
#include "client/gpu/families/transpose/copy_tile.h"
#include "proto/types/transpose.h"

EMBED_KERNELS(copy_kernels, "client/gpu/families/transpose/copy.fatbin");
EMBED_KERNELS(planes_kernels, "client/gpu/families/transpose/copy_planes.fatbin");
EMBED_KERNELS(chunks_kernels, "client/gpu/families/transpose/copy_chunks.fatbin");

#define DEFAULT_TILE_KIB 16
#define WIDE_ENOUGH_BYTES 8 /* accesses with which the tiled kernel keeps up with memory */
#define LONG_ROW_BYTES 256  /* rows that waste few sectors when they are read one by one */

struct copy_state {
    CUmodule module;
    char kernel[24];
    uint32_t blocks;
    uint32_t shared_bytes;
    union {
        struct direct_arguments direct;
        struct tiled_arguments tiled;
        struct planes_arguments planes;
        struct shifted_arguments shifted;
        struct rows_arguments rows;
    };
};

static int64_t count_elements(const struct copy_shape *shape)
{
    int64_t elements = 1;

    for (int d = 0; d < shape->rank; d++)
        elements *= shape->dims[d];
    return elements;
}

static bool set_grid(struct copy_state *state, const char *kernel, int element_bytes,
                     int64_t blocks, struct error *error)
{
    snprintf(state->kernel, sizeof state->kernel, "%s_%d", kernel, element_bytes);
    state->blocks = (uint32_t)blocks;
    return blocks <= INT32_MAX ||
           fail(error, STATUS_UNSUPPORTED, "%" PRId64 " blocks do not fit in one grid", blocks);
}

static bool set_up_direct(const struct copy_shape *shape, struct copy_state *state,
                          struct error *error)
{
    int64_t elements = count_elements(shape);

    state->direct = (struct direct_arguments){.elements = (uint64_t)elements, .shape = *shape};
    return set_grid(state, "direct", shape->element_bytes,
                    howmany(elements, (int64_t)KERNEL_THREADS * COPY_UNROLL), error);
}

static bool set_up_tiled(const struct graph *graph, const struct choice *choice,
                         struct copy_state *state, struct error *error)
{
    struct tiling tiling;

    if (!copy_tile(graph, choice, &tiling, error))
        return false;
    state->tiled = tiling.arguments;
    state->shared_bytes = roundup(state->tiled.tile_bytes, SHARED_LINE_BYTES);
    return set_grid(state, tiling.is_far ? "far_tiled" : "tiled", tiling.element_bytes,
                    tiling.tiles, error);
}

static bool set_up_planes(pretune_op *op, struct copy_state *state, struct error *error)
{
    struct planes planes;
    char kernel[16];

    if (!copy_planes(&op->graph, &planes, error))
        return false;
    state->planes = planes.arguments;
    snprintf(kernel, sizeof kernel, "%s_%d", planes.is_split ? "split" : "join", planes.channels);
    return set_grid(state, kernel, planes.element_bytes,
                    howmany(planes.arguments.threads, KERNEL_THREADS), error);
}

static bool set_up_shifted(pretune_op *op, struct copy_state *state, struct error *error)
{
    struct shifted_tiling tiling;

    if (!copy_shifted(&op->graph, &op->choice, &tiling, error))
        return false;
    state->shifted = tiling.arguments;
    state->shared_bytes = tiling.shared_bytes;
    return set_grid(state, "shifted", tiling.element_bytes, tiling.tiles, error);
}

static bool set_up_rows(pretune_op *op, struct copy_state *state, struct error *error)
{
    return copy_rows(&op->graph, &state->rows, error) &&
           set_grid(state, "rows", 1, copy_rows_blocks(&state->rows), error);
}

/* All kinds of arguments start with the two pointers. */
static bool run(const pretune_gpu *gpu, struct copy_state *state, const void *from, void *to,
                CUstream stream, struct error *error)
{
    struct kernel_launch launch = {state->module, state->kernel, state->blocks, state->shared_bytes,
                                   .stream = stream};

    state->direct.from = from;
    state->direct.to = to;
    return gpu_launch(gpu, launch, &state->direct, error);
}

static struct choice default_tile(void)
{
    struct choice choice = {.algo_id = COPY_TILED};

    choice_set_knob(&choice, TILE_KIB_KNOB, DEFAULT_TILE_KIB);
    choice_set_knob(&choice, TILE_ASPECT_KNOB, 0);
    choice_set_knob(&choice, TILE_ORDER_KNOB, 0);
    choice_set_knob(&choice, TILE_STORE_KNOB, COPY_WIDEST_BYTES);
    return choice;
}

int copy_access_bytes(const struct graph *transpose)
{
    struct choice choice = default_tile();
    struct tiling tiling;
    struct error ignored;

    if (!copy_tile(transpose, &choice, &tiling, &ignored))
        return copy_shape_of_transpose(transpose, COPY_WIDEST_BYTES).element_bytes;
    return (int)MIN(tiling.arguments.source.access_bytes, tiling.arguments.target.access_bytes);
}

struct choice copy_default_choice(const struct graph *transpose)
{
    struct copy_shape shape = copy_shape_of_transpose(transpose, COPY_WIDEST_BYTES);
    struct choice shifted = {.algo_id = COPY_SHIFTED};
    struct rows_arguments rows;
    struct planes planes;
    struct error ignored;

    if (copy_planes(transpose, &planes, &ignored))
        return (struct choice){.algo_id = COPY_PLANES};
    if (copy_access_bytes(transpose) < WIDE_ENOUGH_BYTES) {
        if (copy_rows(transpose, &rows, &ignored) && rows.row_bytes >= LONG_ROW_BYTES)
            return (struct choice){.algo_id = COPY_ROWS};
        if (copy_shifted_suggest(transpose, &shifted))
            return shifted;
    }
    /* Rows that are whole in both tensors rarely gain from a tile. */
    if (shape.rank < 2 ||
        (copy_shape_source_row(&shape) < 0 && shape.element_bytes == COPY_WIDEST_BYTES))
        return (struct choice){.algo_id = COPY_DIRECT};
    return default_tile();
}

CUmodule copy_module(pretune_gpu *gpu, struct error *error)
{
    return gpu_module(gpu, copy_kernels, error);
}

bool copy_tensor(const pretune_gpu *gpu, CUmodule module, const struct tensor *from,
                 const void *from_data, const struct tensor *to, void *to_data, CUstream stream,
                 struct error *error)
{
    struct copy_shape shape = copy_shape_between(from, to, COPY_WIDEST_BYTES);
    struct copy_state state = {.module = module};

    return set_up_direct(&shape, &state, error) &&
           run(gpu, &state, from_data, to_data, stream, error);
}

static bool set_up_launch(pretune_op *op, struct error *error)
{
    struct copy_shape shape = copy_shape_of_transpose(&op->graph, COPY_WIDEST_BYTES);
    struct copy_state *state = op->state;

    switch (op->choice.algo_id) {
    case COPY_DIRECT:
        return set_up_direct(&shape, state, error);
    case COPY_TILED:
        return set_up_tiled(&op->graph, &op->choice, state, error);
    case COPY_PLANES:
        return set_up_planes(op, state, error);
    case COPY_SHIFTED:
        return set_up_shifted(op, state, error);
    case COPY_ROWS:
        return set_up_rows(op, state, error);
    default:
        return fail(error, STATUS_UNSUPPORTED, "this version has no transpose kernel %" PRId64,
                    op->choice.algo_id);
    }
}

static const char *image_of(int64_t algo_id)
{
    if (algo_id == COPY_SHIFTED || algo_id == COPY_ROWS)
        return chunks_kernels;
    return algo_id == COPY_PLANES ? planes_kernels : copy_kernels;
}

static bool prepare(pretune_op *op, struct error *error)
{
    const char *image = image_of(op->choice.algo_id);
    struct copy_state *state = op->state;

    return set_up_launch(op, error) &&
           (op->gpu->profile || (state->module = gpu_module(op->gpu, image, error)));
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    return run(op->gpu, op->state, operands->buffers[TRANSPOSE_X], operands->buffers[TRANSPOSE_Y],
               operands->stream, error);
}

const struct backend copy_backend = {
    .family = &copy_family,
    .state_bytes = sizeof(struct copy_state),
    .prepare = prepare,
    .launch = launch,
};
