#include "client/gpu/families/transpose/copy_tile.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "client/gpu/families/transpose/copy_cut.h"

/* Shrinks the tiles until the last one hardly overlaps, and keeps their starts on sectors. */
static void balance(struct cut *cut)
{
    for (int d = 0; d < cut->shape.rank; d++) {
        int64_t size = cut->shape.dims[d];
        int64_t step = lowest_bit(cut->source.strides[d] | cut->target.strides[d] | SECTOR_BYTES);
        int64_t even = howmany(size, howmany(size, cut->extents[d]));
        cut->extents[d] = MIN(cut->extents[d], roundup(even, SECTOR_BYTES / step));
    }
}

/* Every row of every tile starts and ends on a multiple of this. */
static int64_t widest_access(const struct cut *cut, const struct side *side)
{
    int d = cut_row_end(cut, side);

    return lowest_bit(cut_row_bytes(cut, side) | cut->shape.dims[d] * side->strides[d] |
                      side->alignment_bytes | COPY_WIDEST_BYTES);
}

static void add_axis(struct tile_loops *loops, int64_t extent, int64_t stride,
                     int64_t shared_stride)
{
    if (extent == 1)
        return;
    struct tile_axis *axis = &loops->axes[loops->rank++];
    axis->stride = stride;
    axis->shared_stride = (uint32_t)shared_stride;
    axis->extent = (uint32_t)extent;
    axis->reciprocal = (uint32_t)howmany(INT64_C(1) << 32, extent);
}

static void set_source_loops(const struct cut *cut, struct tile_loops *loops)
{
    const struct side *side = &cut->source;
    int64_t row_stride = side->strides[cut_row_end(cut, side)];

    loops->access_bytes = (uint32_t)widest_access(cut, side);
    add_axis(loops, cut_row_bytes(cut, side) / loops->access_bytes, loops->access_bytes, 0);
    for (int i = 0; i < cut->shape.rank; i++) {
        int d = side->order[i];
        if (side->strides[d] > row_stride)
            add_axis(loops, cut->extents[d], side->strides[d], 0);
    }
    loops->rank = MAX(loops->rank, 1);
}

static void set_target_loops(const struct cut *cut, int64_t most_bytes, struct tile_loops *loops)
{
    const struct side *side = &cut->target;
    int64_t shared_strides[MAX_RANK];
    int64_t stride = cut->shape.element_bytes;

    for (int i = 0; i < cut->shape.rank; i++) {
        shared_strides[cut->source.order[i]] = stride;
        stride *= cut->extents[cut->source.order[i]];
    }
    for (int i = 0; i < cut->shape.rank; i++) {
        int d = side->order[i];
        add_axis(loops, cut->extents[d], side->strides[d], shared_strides[d]);
    }
    int64_t two_axes_bytes =
        cut->extents[side->order[0]] * cut->extents[side->order[1]] * cut->shape.element_bytes;
    loops->access_bytes = (uint32_t)lowest_bit(widest_access(cut, side) | two_axes_bytes |
                                               MAX(most_bytes, cut->shape.element_bytes));
}

/* Neighbouring threads read this far apart, so the bits from there up tell them apart. */
static uint32_t swizzle_shift(const struct cut *cut, const struct tile_loops *target)
{
    uint32_t apart =
        target->access_bytes / cut->shape.element_bytes * target->axes[0].shared_stride;

    return (uint32_t)ilogb(MAX(apart, SHARED_LINE_BYTES)) - 4;
}

static bool reaches_far(const struct tile_loops *loops)
{
    int64_t bytes = 0;

    for (int d = 0; d < loops->rank; d++)
        bytes += loops->axes[d].stride * loops->axes[d].extent;
    return bytes > UINT32_MAX;
}

static int64_t lay_grid(const struct cut *cut, const struct side *first, struct tiled_arguments *a)
{
    int64_t tiles = 1;

    for (int i = 0; i < cut->shape.rank; i++) {
        int d = first->order[i];
        int64_t count = howmany(cut->shape.dims[d], cut->extents[d]);
        if (count > 1)
            a->grid[a->grid_rank++] = (struct grid_axis){(uint32_t)count,
                                                         (uint32_t)cut->extents[d],
                                                         UINT64_MAX / (uint64_t)count + 1,
                                                         cut->shape.dims[d] - cut->extents[d],
                                                         cut->source.strides[d],
                                                         cut->target.strides[d]};
        tiles *= count;
    }
    return tiles;
}

bool copy_tile(const struct graph *graph, const struct choice *choice, struct tiling *tiling,
               struct error *error)
{
    struct cut cut = cut_of_transpose(graph);
    int64_t kib = choice_knob(choice, TILE_KIB_KNOB, 0);
    int64_t aspect = choice_knob(choice, TILE_ASPECT_KNOB, 0);
    int64_t store_bytes = choice_knob(choice, TILE_STORE_KNOB, COPY_WIDEST_BYTES);
    struct tiled_arguments *arguments = &tiling->arguments;

    if (cut.shape.rank < 2)
        return fail(error, STATUS_UNSUPPORTED, "a plain copy needs no tiles");
    if (kib < 1 || kib > TILE_MAX_KIB || aspect < -TILE_MAX_ASPECT || aspect > TILE_MAX_ASPECT ||
        store_bytes < 1 || !powerof2(store_bytes))
        return fail(error, STATUS_UNSUPPORTED, "this version has no such tile");
    cut_grow(&cut, kib * (int64_t)KIB, (int)aspect);
    balance(&cut);

    memset(tiling, 0, sizeof *tiling);
    tiling->element_bytes = cut.shape.element_bytes;
    arguments->tile_bytes = (uint32_t)cut_tile_bytes(&cut);
    set_source_loops(&cut, &arguments->source);
    set_target_loops(&cut, store_bytes, &arguments->target);
    arguments->swizzle_shift = swizzle_shift(&cut, &arguments->target);
    tiling->is_far = reaches_far(&arguments->source) || reaches_far(&arguments->target);
    tiling->tiles = lay_grid(
        &cut, choice_knob(choice, TILE_ORDER_KNOB, 0) ? &cut.source : &cut.target, arguments);
    return true;
}
