#include "client/gpu/families/sparse/sparse_fused.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "client/gpu/families/sparse/sparse_separate.h"
#include "proto/result/candidate.h"

EMBED_KERNELS(fused_kernels, "client/gpu/families/sparse/sparse_fused.fatbin");

struct fused_state {
    const struct fused_tile *tile;
    char kernel[24];
    CUmodule module;
    int32_t stages;
    int32_t waves;
    uint32_t shared_bytes;
};

const struct fused_tile *fused_tile(enum sparse_form form, int64_t number)
{
#define TILE(id, m, n, warps_m, warps_n, warps_depth, depth_bytes) {m, n, warps_depth, depth_bytes},
    static const struct fused_tile row_tiles[] = {SPARSE_ROW_TILES(TILE)};
    static const struct fused_tile sum_tiles[] = {SPARSE_SUM_TILES(TILE)};

    if (form == SPARSE_TN)
        return (uint64_t)number < COUNT_OF(sum_tiles) ? &sum_tiles[number] : NULL;
    return (uint64_t)number < COUNT_OF(row_tiles) ? &row_tiles[number] : NULL;
}

static int64_t panel_bytes(const struct fused_tile *tile, int64_t count, bool along, int64_t bytes)
{
    return along ? count * SPARSE_PITCH_ALONG_SUM(tile->depth_bytes)
                 : tile->depth_bytes / bytes * SPARSE_PITCH_ACROSS_SUM(count, bytes);
}

/* The pipeline, which a short sum does not fill, and later the results in its place. */
static int64_t shared_bytes(const struct fused_state *state, struct sparse_shape shape)
{
    const struct fused_tile *tile = state->tile;
    int64_t bytes = dtypes[shape.dtype].bytes;
    int64_t stage_bytes = panel_bytes(tile, tile->m, shape.form != SPARSE_TN, bytes) +
                          panel_bytes(tile, tile->n, shape.form == SPARSE_NT, bytes);
    int64_t chunks =
        shape.form == SPARSE_TN ? state->stages : howmany(shape.k * bytes, tile->depth_bytes);

    return MAX(MIN(state->stages, chunks) * stage_bytes,
               SPARSE_PITCH_ACROSS_SUM(tile->n, (int64_t)sizeof(float)) * tile->m *
                   tile->warps_depth);
}

static bool prepare(pretune_op *op, struct error *error)
{
    static const char *const forms[] = {[SPARSE_NN] = "nn", [SPARSE_NT] = "nt", [SPARSE_TN] = "tn"};
    struct sparse_shape shape = sparse_shape_of(&op->graph);
    struct fused_state *state = op->state;
    int64_t number = choice_knob(&op->choice, FUSED_TILE_KNOB, 0);
    int64_t stages = choice_knob(&op->choice, FUSED_STAGES_KNOB, 2);
    int64_t waves = choice_knob(&op->choice, FUSED_WAVES_KNOB, 1);
    bool use_tf32 = shape.dtype == DTYPE_F32 && choice_knob(&op->choice, FUSED_TF32_KNOB, 0);

    *state = (struct fused_state){fused_tile(shape.form, number), .stages = (int32_t)stages,
                                  .waves = (int32_t)waves};
    if (op->choice.algo_id != 0 || !state->tile || stages < 2 || stages > SPARSE_MAX_STAGES ||
        waves < 1 || waves > FUSED_MAX_WAVES)
        return fail(error, STATUS_UNSUPPORTED, "this version has no such fused kernel");
    snprintf(state->kernel, sizeof state->kernel, "fused_%s_%s_%d",
             use_tf32 ? "tf32" : dtypes[shape.dtype].name, forms[shape.form], (int)number);
    state->shared_bytes = (uint32_t)shared_bytes(state, shape);
    state->module = gpu_module(op->gpu, fused_kernels, error);
    return state->module &&
           gpu_allow_shared(op->gpu, state->module, state->kernel, state->shared_bytes, error);
}

static bool launch(pretune_op *op, const struct operands *operands, struct error *error)
{
    const struct fused_state *state = op->state;
    struct sparse_shape shape = sparse_shape_of(&op->graph);
    bool sums_rows = shape.form == SPARSE_TN;
    struct fused_arguments arguments = {
        .left = sparse_matrix_of(&op->graph, operands, SPARSE_A),
        .right = sparse_matrix_of(&op->graph, operands, SPARSE_B),
        .sum = sparse_matrix_of(&op->graph, operands, SPARSE_D),
        .m = (int32_t)(sums_rows ? shape.k : operands->rows),
        .n = (int32_t)shape.n,
        .depth = (int32_t)(sums_rows ? operands->rows : shape.k),
        .stages = state->stages,
    };
    int64_t tiles =
        (int64_t)howmany(arguments.m, state->tile->m) * howmany(arguments.n, state->tile->n);
    int64_t parts =
        sums_rows ? MAX((int64_t)op->gpu->device.sm_count * state->waves / tiles, 1) : 1;
    int64_t stage_depth = state->tile->depth_bytes / dtypes[shape.dtype].bytes;

    arguments.block_depth = (int32_t)roundup(howmany(arguments.depth, parts), stage_depth);
    int64_t blocks = tiles * howmany(arguments.depth, arguments.block_depth);
    if (blocks > INT32_MAX)
        return fail(error, STATUS_UNSUPPORTED, "%" PRId64 " blocks do not fit in one grid", blocks);
    return gpu_launch(op->gpu,
                      (struct kernel_launch){state->module, state->kernel, (uint32_t)blocks,
                                             state->shared_bytes, .stream = operands->stream},
                      &arguments, error);
}

const struct backend sparse_fused_backend = {
    .family = &sparse_fused_family,
    .state_bytes = sizeof(struct fused_state),
    .prepare = prepare,
    .launch = launch,
};
