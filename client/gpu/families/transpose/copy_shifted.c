#include "client/gpu/families/transpose/copy_shifted.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "client/gpu/families/transpose/copy_banks.h"
#include "client/gpu/families/transpose/copy_cut.h"
#include "proto/types/transpose.h"

#define HALO_SHARE 4 /* a halo may add a quarter to a tile */
#define MAX_PAD_CHUNKS 3
#define PAD_COST_PASSES 0.125 /* so that padding must gain something */
#define CHUNK_COST_PASSES 128 /* passes over shared memory that cost as much as a chunk */
#define BLOCK_COST_CHUNKS 512 /* starting a block costs about as much as moving these */
#define LARGE_TENSOR_BYTES (INT64_C(32) << 20) /* fills a GPU several times with large tiles */

struct shifted_knobs {
    int64_t kib, aspect, order, seam_bytes;
};

struct layout {
    struct cut cut;
    int source_end, target_end; /* the cut dimensions */
    int64_t halo;               /* in indices of the target's cut dimension */
    int64_t seam_bytes;
    int64_t shared_strides[MAX_RANK];
    int64_t shared_bytes;
};

static int64_t halo_of(const struct layout *layout, int d)
{
    return d == layout->target_end ? layout->halo : 0;
}

static int64_t count_tiles(const struct layout *layout, int d)
{
    return howmany(layout->cut.shape.dims[d] + halo_of(layout, d), layout->cut.extents[d]);
}

static int64_t loaded_extent(const struct layout *layout, int d)
{
    return MIN(layout->cut.extents[d] + halo_of(layout, d), layout->cut.shape.dims[d]);
}

/* Returns the most bytes by which a row of a tile starts after a multiple of `boundary`. The rows
 * end in dimension `end`, along which tiles start at multiples of `step`. */
static int64_t most_shift(const struct cut *cut, const struct side *side, int end, int64_t step,
                          int64_t boundary)
{
    int64_t starts = boundary | side->alignment_bytes;

    if (cut->extents[end] < cut->shape.dims[end])
        starts |= step * side->strides[end];
    for (int d = 0; d < cut->shape.rank; d++)
        if (side->strides[d] > side->strides[end])
            starts |= side->strides[d];
    return boundary - lowest_bit(starts);
}

static int64_t source_shift(const struct layout *layout)
{
    int end = layout->source_end;

    return most_shift(&layout->cut, &layout->cut.source, end,
                      layout->cut.extents[end] | halo_of(layout, end), CHUNK_BYTES);
}

/* Returns the fewest indices of a dimension that make a multiple of `bytes`. */
static int64_t indices_in(const struct side *side, int d, int64_t bytes)
{
    return bytes / lowest_bit(side->strides[d] | bytes);
}

/* With a halo, a tile moves both ends of its rows back to a seam, and so stores whole chunks. Sets
 * none and returns false where that would add too much to the tile. */
static bool try_seam(struct layout *layout, int64_t seam_bytes)
{
    const struct cut *cut = &layout->cut;
    int end = layout->target_end;
    int64_t step = indices_in(&cut->target, end, seam_bytes);
    int64_t halo =
        howmany(most_shift(cut, &cut->target, end, step, seam_bytes), cut->target.strides[end]);

    if (cut->extents[end] == cut->shape.dims[end] || cut->extents[end] % step ||
        halo * HALO_SHARE > cut->extents[end])
        return false;
    layout->halo = halo;
    layout->seam_bytes = seam_bytes;
    return true;
}

/* Shrinks the tiles until the last one is nearly whole, and keeps their rows whole in chunks. */
static void balance(struct layout *layout, int d)
{
    struct cut *cut = &layout->cut;
    int64_t even = howmany(cut->shape.dims[d] + halo_of(layout, d), count_tiles(layout, d));
    int64_t step = d == layout->source_end ? indices_in(&cut->source, d, CHUNK_BYTES) : 1;

    if (d == layout->target_end)
        step = MAX(step, indices_in(&cut->target, d, layout->seam_bytes));
    cut->extents[d] = MIN(cut->extents[d], roundup(even, step));
}

/* The source's rows lie far enough apart that they share no chunk, and then a little further, until
 * each stride equals the source's modulo 16. */
static void lay_shared(struct layout *layout, int64_t pad_chunks)
{
    const struct side *source = &layout->cut.source;
    int64_t row_stride = source->strides[layout->source_end];
    int64_t bytes = loaded_extent(layout, layout->source_end) * row_stride;
    int64_t gap = source_shift(layout) + pad_chunks * CHUNK_BYTES;

    for (int i = 0; i < layout->cut.shape.rank; i++) {
        int d = layout->cut.target.order[i];
        int64_t stride = source->strides[d];
        if (stride > row_stride) {
            stride = bytes + gap + ((stride - bytes - gap) & (CHUNK_BYTES - 1));
            bytes += (loaded_extent(layout, d) - 1) * stride;
        }
        layout->shared_strides[d] = stride;
    }
    layout->shared_bytes = roundup(bytes + source_shift(layout), SHARED_LINE_BYTES);
}

static struct layout layout_of(const struct cut *cut, struct shifted_knobs knobs)
{
    for (int64_t most_bytes = knobs.kib * (int64_t)KIB;; most_bytes = most_bytes * 3 / 4) {
        struct layout layout = {.cut = *cut, .seam_bytes = CHUNK_BYTES};
        cut_grow(&layout.cut, most_bytes, (int)knobs.aspect);
        layout.source_end = cut_row_end(&layout.cut, &cut->source);
        layout.target_end = cut_row_end(&layout.cut, &cut->target);
        if (!try_seam(&layout, knobs.seam_bytes))
            try_seam(&layout, CHUNK_BYTES);
        balance(&layout, layout.source_end);
        balance(&layout, layout.target_end);
        lay_shared(&layout, 0);
        if (layout.shared_bytes <= SHIFTED_MAX_SHARED_BYTES)
            return layout;
    }
}

static uint32_t reciprocal_of(int64_t divisor)
{
    return (uint32_t)howmany(INT64_C(1) << 32, divisor);
}

/* Runs an index over the tile's dimensions inside a row that ends in `end`, or over those outside
 * it. Returns how many values the index has. */
static int64_t set_sum(const struct layout *layout, const struct side *side, const int *order,
                       int end, bool inside, struct tile_sum *sum)
{
    int64_t indices = 1;
    int64_t global = 0;
    int64_t shared = 0;

    memset(sum, 0, sizeof *sum);
    for (int i = 0; i < layout->cut.shape.rank; i++) {
        int d = order[i];
        int64_t extent = loaded_extent(layout, d);
        if (extent == 1 || inside != (side->strides[d] <= side->strides[end]))
            continue;
        sum->terms[sum->count++] = (struct tile_term){
            side->strides[d] - global, (uint32_t)(layout->shared_strides[d] - shared),
            reciprocal_of(indices)};
        global = extent * side->strides[d];
        shared = extent * layout->shared_strides[d];
        indices *= extent;
    }
    return indices;
}

/* Rows are numbered in the other tensor's order. That puts its cut dimension last, so a tile at the
 * tensor's edge only has fewer of them. */
static void set_side(const struct layout *layout, bool is_source, int64_t covered_bytes,
                     struct shifted_side *rows)
{
    const struct side *side = is_source ? &layout->cut.source : &layout->cut.target;
    const struct side *other = is_source ? &layout->cut.target : &layout->cut.source;
    int end = is_source ? layout->source_end : layout->target_end;
    int other_end = is_source ? layout->target_end : layout->source_end;

    rows->extent = (uint32_t)loaded_extent(layout, end);
    rows->index_bytes = (uint32_t)side->strides[end];
    rows->rows = (uint32_t)set_sum(layout, side, other->order, end, false, &rows->starts);
    rows->rows_per_cut = rows->rows;
    if (side->strides[other_end] > side->strides[end])
        rows->rows_per_cut /= (uint32_t)loaded_extent(layout, other_end);
    /* The reciprocal of 1 would not fit. */
    rows->row_chunks = (uint32_t)MAX(howmany(covered_bytes, CHUNK_BYTES), 2);
    rows->row_chunks_reciprocal = reciprocal_of(rows->row_chunks);
}

static void set_tile(const struct layout *layout, struct shifted_arguments *a)
{
    const struct cut *cut = &layout->cut;
    int end = layout->target_end;
    int64_t source_bytes =
        loaded_extent(layout, layout->source_end) * cut->source.strides[layout->source_end];
    int64_t target_bytes = cut->extents[end] * cut->target.strides[end];

    if (layout->halo == 0)
        target_bytes += most_shift(cut, &cut->target, end, cut->extents[end], layout->seam_bytes);
    a->seam_bytes = (uint32_t)layout->seam_bytes;
    set_side(layout, true, source_bytes + source_shift(layout), &a->source);
    set_side(layout, false, target_bytes, &a->target);
    set_sum(layout, &cut->target, cut->target.order, end, true, &a->columns);
}

static int64_t lay_grid(const struct layout *layout, const struct side *first,
                        struct shifted_arguments *a)
{
    const struct cut *cut = &layout->cut;
    int64_t tiles = 1;

    a->source.grid_axis = a->target.grid_axis = -1;
    for (int i = 0; i < cut->shape.rank; i++) {
        int d = first->order[i];
        int64_t count = count_tiles(layout, d);
        if (count == 1)
            continue;
        a->source.grid_axis = d == layout->source_end ? a->grid_rank : a->source.grid_axis;
        a->target.grid_axis = d == layout->target_end ? a->grid_rank : a->target.grid_axis;
        struct shifted_axis *axis = &a->grid[a->grid_rank++];
        axis->count = (uint32_t)count;
        axis->extent = (uint32_t)cut->extents[d];
        axis->halo = (uint32_t)halo_of(layout, d);
        axis->reciprocal = UINT64_MAX / (uint64_t)count + 1;
        axis->size = cut->shape.dims[d];
        axis->from_stride = cut->source.strides[d];
        axis->to_stride = cut->target.strides[d];
        tiles *= count;
    }
    return tiles;
}

/* Tries a few paddings between the rows in shared memory, and keeps the one that reads best. */
static void set_best_tile(struct layout *layout, struct shifted_tiling *tiling)
{
    struct shifted_arguments trial;
    double least = INFINITY;

    memset(&trial, 0, sizeof trial);
    for (int pad_chunks = 0; pad_chunks <= MAX_PAD_CHUNKS; pad_chunks++) {
        lay_shared(layout, pad_chunks);
        if (layout->shared_bytes > SHIFTED_MAX_SHARED_BYTES)
            return;
        set_tile(layout, &trial);
        double cost =
            copy_banks_choose(&trial, tiling->element_bytes) + pad_chunks * PAD_COST_PASSES;
        if (cost < least) {
            least = cost;
            memcpy(&tiling->arguments, &trial, sizeof trial);
            tiling->shared_bytes = (uint32_t)layout->shared_bytes;
        }
    }
}

static int64_t tensor_bytes(const struct graph *graph)
{
    return (int64_t)tensor_span_bytes(&graph->tensors[TRANSPOSE_Y]);
}

static bool kernel_fits(const struct graph *graph, const struct cut *cut, struct error *error)
{
    if (cut->shape.rank < 2)
        return fail(error, STATUS_UNSUPPORTED, "a plain copy needs no tiles");
    if (cut->shape.element_bytes == CHUNK_BYTES)
        return fail(error, STATUS_UNSUPPORTED, "every row is aligned, so none needs a shift");
    return tensor_bytes(graph) >= CHUNK_BYTES ||
           fail(error, STATUS_UNSUPPORTED, "the tensor must have %d bytes or more", CHUNK_BYTES);
}

bool copy_shifted(const struct graph *graph, const struct choice *choice,
                  struct shifted_tiling *tiling, struct error *error)
{
    struct cut cut = cut_of_transpose(graph);
    struct shifted_knobs knobs = {
        choice_knob(choice, TILE_KIB_KNOB, 0),
        choice_knob(choice, TILE_ASPECT_KNOB, 0),
        choice_knob(choice, TILE_ORDER_KNOB, 0),
        choice_knob(choice, SHIFTED_SEAM_KNOB, CHUNK_BYTES),
    };

    if (!kernel_fits(graph, &cut, error))
        return false;
    if (knobs.kib < 1 || knobs.kib > TILE_MAX_KIB || knobs.aspect < -TILE_MAX_ASPECT ||
        knobs.aspect > TILE_MAX_ASPECT ||
        (knobs.seam_bytes != CHUNK_BYTES && knobs.seam_bytes != SECTOR_BYTES))
        return fail(error, STATUS_UNSUPPORTED, "this version has no such tile");

    struct layout layout = layout_of(&cut, knobs);

    memset(tiling, 0, sizeof *tiling);
    tiling->element_bytes = cut.shape.element_bytes;
    set_best_tile(&layout, tiling);
    tiling->arguments.tensor_bytes = (uint64_t)tensor_bytes(graph);
    tiling->tiles = lay_grid(&layout, knobs.order ? &cut.source : &cut.target, &tiling->arguments);
    return true;
}

/* Counts the chunks that all blocks go through. Each row adds one, for the sectors at its ends, and
 * conflicts in shared memory make a chunk of the target count more. */
static double count_work(const struct cut *cut, struct shifted_knobs knobs)
{
    struct layout layout = layout_of(cut, knobs);
    struct shifted_arguments a = {0};
    int element_bytes = cut->shape.element_bytes;

    set_tile(&layout, &a);

    double passes = copy_banks_choose(&a, element_bytes) * CHUNK_BYTES / element_bytes;
    double loads = a.source.rows * (a.source.row_chunks + 1.0);
    double stores = a.target.rows * (a.target.row_chunks * (1 + passes / CHUNK_COST_PASSES) + 1);

    return (double)lay_grid(&layout, &cut->target, &a) * (loads + stores + BLOCK_COST_CHUNKS);
}

bool copy_shifted_suggest(const struct graph *graph, struct choice *choice)
{
    struct cut cut = cut_of_transpose(graph);
    bool is_large = cut.shape.element_bytes <= 2 && tensor_bytes(graph) >= LARGE_TENSOR_BYTES;
    struct shifted_knobs best = {
        .kib = is_large ? TILE_MAX_KIB : TILE_MAX_KIB / 2,
        .seam_bytes = cut.shape.element_bytes > 1 ? SECTOR_BYTES : CHUNK_BYTES,
    };
    struct shifted_knobs trial = best;
    double least = INFINITY;
    struct error ignored;

    if (!kernel_fits(graph, &cut, &ignored))
        return false;
    for (trial.aspect = -TILE_MAX_ASPECT; trial.aspect <= TILE_MAX_ASPECT; trial.aspect++) {
        double work = count_work(&cut, trial);
        if (work < least) {
            least = work;
            best = trial;
        }
    }
    choice_set_knob(choice, TILE_KIB_KNOB, best.kib);
    choice_set_knob(choice, TILE_ASPECT_KNOB, best.aspect);
    choice_set_knob(choice, TILE_ORDER_KNOB, best.order);
    choice_set_knob(choice, SHIFTED_SEAM_KNOB, best.seam_bytes);
    return true;
}
