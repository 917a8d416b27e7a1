#include "client/gpu/families/transpose/copy.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "client/gpu/families/transpose/copy_planes.h"
#include "client/gpu/families/transpose/copy_tile.h"
#include "proto/types/transpose.h"

EMBED_KERNELS(copy_kernels, "client/gpu/families/transpose/copy.fatbin");
EMBED_KERNELS(planes_kernels, "client/gpu/families/transpose/copy_planes.fatbin");

#define DEFAULT_TILE_KIB 16

struct copy_state {
    CUmodule module;
    char kernel[24];
    uint32_t blocks;
    uint32_t shared_bytes;
    union {
        struct direct_arguments direct;
        struct tiled_arguments tiled;
        struct planes_arguments planes;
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

struct choice copy_default_choice(const struct graph *transpose)
{
    struct copy_shape shape = copy_shape_of_transpose(transpose, COPY_WIDEST_BYTES);
    struct choice tiled = {.algo_id = COPY_TILED};
    struct planes planes;
    struct tiling tiling;
    struct error ignored;

    if (copy_planes(transpose, &planes, &ignored))
        return (struct choice){.algo_id = COPY_PLANES};
    /* Rows that are whole in both tensors rarely gain from a tile. */
    if (copy_shape_source_row(&shape) < 0 && shape.element_bytes == COPY_WIDEST_BYTES)
        return (struct choice){.algo_id = COPY_DIRECT};
    choice_set_knob(&tiled, TILE_KIB_KNOB, DEFAULT_TILE_KIB);
    if (!copy_tile(transpose, &tiled, &tiling, &ignored))
        return (struct choice){.algo_id = COPY_DIRECT};
    return tiled;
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
    default:
        return fail(error, STATUS_UNSUPPORTED, "this version has no transpose kernel %" PRId64,
                    op->choice.algo_id);
    }
}

static bool prepare(pretune_op *op, struct error *error)
{
    const char *image = op->choice.algo_id == COPY_PLANES ? planes_kernels : copy_kernels;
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
