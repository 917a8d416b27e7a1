#include "client/gpu/copy.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "proto/transpose.h"

#define MAX_SHARED_BYTES (48 * KIB)

struct copy_state {
    char kernel[24];
    uint32_t blocks;
    uint32_t shared_bytes;
    union {
        struct direct_arguments direct;
        struct tiled_arguments tiled;
    };
};

static int64_t count_elements(const struct copy_shape *shape)
{
    int64_t elements = 1;

    for (int d = 0; d < shape->rank; d++)
        elements *= shape->dims[d];
    return elements;
}

static bool set_grid(struct copy_state *state, const char *kernel, const struct copy_shape *shape,
                     int64_t blocks, struct error *error)
{
    snprintf(state->kernel, sizeof state->kernel, "%s_%d", kernel, shape->element_bytes);
    state->blocks = (uint32_t)blocks;
    return blocks <= INT32_MAX ||
           fail(error, STATUS_UNSUPPORTED, "%" PRId64 " blocks do not fit in one grid", blocks);
}

static bool plan_direct(const struct copy_shape *shape, struct copy_state *state,
                        struct error *error)
{
    int64_t elements = count_elements(shape);

    state->direct = (struct direct_arguments){.elements = (uint64_t)elements, .shape = *shape};
    return set_grid(state, "direct", shape,
                    howmany(elements, (int64_t)KERNEL_THREADS * COPY_UNROLL), error);
}

static struct tile_side tile_side(int64_t size, int64_t stride, int64_t tile)
{
    return (struct tile_side){size, stride, (uint32_t)tile,
                              (uint32_t)howmany(INT64_C(1) << 32, tile)};
}

static bool plan_tiled(const struct copy_shape *shape, const struct choice *choice,
                       struct copy_state *state, struct error *error)
{
    int in = copy_shape_source_row(shape);
    int out = shape->rank - 1;
    int64_t tile_in = choice_knob(choice, COPY_TILE_IN_KNOB, 0);
    int64_t tile_out = choice_knob(choice, COPY_TILE_OUT_KNOB, 0);
    /* Rows an odd number of 4-byte banks apart keep the columns out of one bank. */
    int64_t bank = MAX(4 / shape->element_bytes, 1);
    int64_t pitch = tile_in <= bank ? tile_in : (howmany(MIN(tile_in, INT_MAX), bank) | 1) * bank;

    if (in < 0 || tile_in < 2 || tile_out < 2 ||
        (double)pitch * (double)tile_out * shape->element_bytes > (double)MAX_SHARED_BYTES)
        return fail(error, STATUS_UNSUPPORTED, "a %" PRId64 "x%" PRId64 " tile does not suit",
                    tile_in, tile_out);
    state->shared_bytes = (uint32_t)(pitch * tile_out * shape->element_bytes);
    state->tiled = (struct tiled_arguments){
        .in = tile_side(shape->dims[in], shape->to_strides[in], tile_in),
        .out = tile_side(shape->dims[out], shape->from_strides[out], tile_out),
        .pitch = (uint32_t)pitch,
    };

    struct copy_shape *tiles = &state->tiled.tiles;
    for (int d = 0; d < out; d++) {
        if (d == in)
            continue;
        tiles->dims[tiles->rank] = shape->dims[d];
        tiles->from_strides[tiles->rank] = shape->from_strides[d];
        tiles->to_strides[tiles->rank++] = shape->to_strides[d];
    }
    tiles->dims[tiles->rank++] = howmany(shape->dims[in], tile_in);
    tiles->dims[tiles->rank++] = howmany(shape->dims[out], tile_out);
    return set_grid(state, "tiled", shape, count_elements(tiles), error);
}

/* Both kinds of arguments start with the two pointers. */
static bool run(const pretune_gpu *gpu, struct copy_state *state, const void *from, void *to,
                CUstream stream, struct error *error)
{
    struct kernel_launch launch = {gpu->kernels, state->kernel, state->blocks, state->shared_bytes,
                                   stream};

    state->direct.from = from;
    state->direct.to = to;
    return gpu_launch(gpu, launch, &state->direct, error);
}

bool copy_tensor(const pretune_gpu *gpu, const struct tensor *from, const void *from_data,
                 const struct tensor *to, void *to_data, CUstream stream, struct error *error)
{
    struct copy_shape shape = copy_shape_between(from, to, COPY_WIDEST_BYTES);
    struct copy_state state = {0};

    return plan_direct(&shape, &state, error) &&
           run(gpu, &state, from_data, to_data, stream, error);
}

static bool prepare(pretune_op *op, struct error *error)
{
    struct copy_shape shape = copy_shape_of_transpose(&op->graph, COPY_WIDEST_BYTES);

    switch (op->choice.algo_id) {
    case COPY_DIRECT:
        return plan_direct(&shape, op->state, error);
    case COPY_TILED:
        return plan_tiled(&shape, &op->choice, op->state, error);
    default:
        return fail(error, STATUS_UNSUPPORTED, "this version has no transpose kernel %" PRId64,
                    op->choice.algo_id);
    }
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    return run(op->gpu, op->state, operands->buffers[TRANSPOSE_X], operands->buffers[TRANSPOSE_Y],
               operands->stream, error);
}

const struct backend copy_backend = {
    .family = "pretune",
    .library = PRETUNE__LIBRARY__BUILTIN,
    .classes = CLASS_TRANSPOSE,
    .state_bytes = sizeof(struct copy_state),
    .prepare = prepare,
    .launch = launch,
};
