/* These three listers have the candidates for a transpose: our own kernels, and the transform of
 * each library. */
#include <string.h>

#include "client/gpu/families/transpose/copy.h"
#include "client/gpu/families/transpose/copy_shifted.h"
#include "client/gpu/families/transpose/copy_tile.h"
#include "daemon/worker/trials/lister.h"

#define MAX_TILINGS 64

static bool add_candidate(struct listing *listing, struct choice choice, struct error *error)
{
    return listing_prepares(listing, &choice, error) && listing_add(listing, &choice);
}

struct tile_knobs {
    int kib, aspect, order, store_bytes;
};

struct tilings {
    size_t count;
    struct tiling items[MAX_TILINGS];
};

/* Says whether the tiling after the first `count` differs from them all. On a small or narrow
 * tensor, many settings come to the same. */
static bool is_new(const void *tilings, size_t count, size_t bytes)
{
    const char *items = tilings;

    for (size_t i = 0; i < count; i++)
        if (memcmp(items + i * bytes, items + count * bytes, bytes) == 0)
            return false;
    return true;
}

static void add_tile(struct listing *listing, struct tilings *seen, struct tile_knobs knobs)
{
    struct choice choice = {.algo_id = COPY_TILED};
    struct tiling *tiling = &seen->items[seen->count];
    struct error ignored;

    choice_set_knob(&choice, TILE_KIB_KNOB, knobs.kib);
    choice_set_knob(&choice, TILE_ASPECT_KNOB, knobs.aspect);
    choice_set_knob(&choice, TILE_ORDER_KNOB, knobs.order);
    choice_set_knob(&choice, TILE_STORE_KNOB, knobs.store_bytes);
    if (copy_tile(listing->graph, &choice, tiling, &ignored) &&
        is_new(seen->items, seen->count, sizeof *tiling))
        seen->count += add_candidate(listing, choice, &ignored);
}

/* These are for transposes on which the tiled kernel falls to narrow accesses. */
static void add_unaligned(struct listing *listing)
{
    static const struct {
        int kib, aspect, order, seam_bytes;
    } tiles[] = {
        {32, 0, 0, 32}, {16, 0, 0, 32},  {32, 0, 0, 16}, {16, 0, 0, 16}, {32, 1, 0, 32},
        {16, 1, 0, 32}, {32, -2, 0, 32}, {32, 2, 0, 16}, {32, 0, 1, 32}, {8, 0, 0, 16},
    };
    struct shifted_tiling seen[COUNT_OF(tiles)];
    size_t count = 0;
    struct error ignored;

    add_candidate(listing, copy_default_choice(listing->graph), &ignored);
    add_candidate(listing, (struct choice){.algo_id = COPY_ROWS}, &ignored);
    for (size_t i = 0; i < COUNT_OF(tiles); i++) {
        struct choice choice = {.algo_id = COPY_SHIFTED};
        choice_set_knob(&choice, TILE_KIB_KNOB, tiles[i].kib);
        choice_set_knob(&choice, TILE_ASPECT_KNOB, tiles[i].aspect);
        choice_set_knob(&choice, TILE_ORDER_KNOB, tiles[i].order);
        choice_set_knob(&choice, SHIFTED_SEAM_KNOB, tiles[i].seam_bytes);
        if (copy_shifted(listing->graph, &choice, &seen[count], &ignored) &&
            is_new(seen, count, sizeof seen[0]))
            count += add_candidate(listing, choice, &ignored);
    }
}

static bool list_own(struct listing *listing, struct error *error)
{
    static const struct tile_knobs tiles[] = {
        {16, 0, 0, 16}, {16, 0, 1, 16},  {32, 0, 0, 16},  {32, 0, 1, 16}, {32, 1, 0, 16},
        {16, 1, 0, 16}, {16, -1, 0, 16}, {32, -2, 0, 16}, {32, 2, 0, 16}, {16, 0, 0, 8},
        {32, 0, 0, 8},  {16, 0, 0, 4},   {8, 0, 0, 16},   {4, 0, 0, 16},
    };
    struct copy_shape shape = copy_shape_of_transpose(listing->graph, COPY_WIDEST_BYTES);
    struct choice direct = {.algo_id = COPY_DIRECT};
    struct tilings seen = {0};
    struct error ignored;

    add_candidate(listing, (struct choice){.algo_id = COPY_PLANES}, &ignored);
    if (copy_access_bytes(listing->graph) < COPY_WIDEST_BYTES)
        add_unaligned(listing);
    /* Rows that are whole in both tensors rarely gain from a tile. */
    if (copy_shape_source_row(&shape) < 0 && shape.element_bytes == COPY_WIDEST_BYTES)
        add_candidate(listing, direct, error);
    for (size_t i = 0; i < COUNT_OF(tiles); i++)
        add_tile(listing, &seen, tiles[i]);
    return add_candidate(listing, direct, error) || seen.count > 0;
}

static void ranges(struct listing *listing, const struct choice *choice, Pretune__Engine *engine)
{
    static const int32_t powers[] = {1, 2, 4, 8, 16, TILE_MAX_KIB};
    static const int32_t seams[] = {16, 32};

    (void)listing;
    if (choice->algo_id != COPY_TILED && choice->algo_id != COPY_SHIFTED)
        return;
    ranges_add_values(engine,
                      (struct knob_kind){TILE_KIB_KNOB, KNOB_COUNT, "the most KiB in a tile"},
                      powers, COUNT_OF(powers));
    ranges_add(
        engine,
        (struct knob_kind){TILE_ASPECT_KNOB, KNOB_COUNT,
                           "how often a tile's input rows are doubled against its output rows"},
        -TILE_MAX_ASPECT, TILE_MAX_ASPECT);
    ranges_add(engine,
               (struct knob_kind){TILE_ORDER_KNOB, KNOB_BOOL,
                                  "take tiles in the input's order, not the output's"},
               0, 1);
    if (choice->algo_id == COPY_TILED)
        ranges_add_values(engine,
                          (struct knob_kind){TILE_STORE_KNOB, KNOB_COUNT, "the widest store"},
                          powers, COUNT_OF(powers) - 1);
    else
        ranges_add_values(engine,
                          (struct knob_kind){SHIFTED_SEAM_KNOB, KNOB_COUNT,
                                             "tiles meet at multiples of this in the output"},
                          seams, COUNT_OF(seams));
}

static void name_own(const struct graph *graph, const struct choice *choice, struct text *text)
{
    static const char *const names[] = {
        [COPY_DIRECT] = "direct",   [COPY_TILED] = "tiled", [COPY_PLANES] = "planes",
        [COPY_SHIFTED] = "shifted", [COPY_ROWS] = "rows",
    };
    bool is_known = (uint64_t)choice->algo_id < COUNT_OF(names);

    (void)graph;
    text_add(text, "pretune_%s", names[is_known ? choice->algo_id : COPY_DIRECT]);
}

static bool list_transform(struct listing *listing, struct error *error)
{
    return add_candidate(listing, (struct choice){0}, error);
}

static void name_cudnn(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    (void)choice;
    text_add(text, "cudnnTransformTensor");
}

static void name_cublaslt(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    (void)choice;
    text_add(text, "cublasLtMatrixTransform");
}

const struct lister copy_lister = {
    .backend = &copy_backend,
    .quick_count = INT_MAX,
    .list = list_own,
    .ranges = ranges,
    .configure = listing_prepares,
    .name = name_own,
};

const struct lister cudnn_transform_lister = {
    .backend = &cudnn_transform_backend,
    .needs_gpu = true,
    .list = list_transform,
    .name = name_cudnn,
};

const struct lister cublaslt_transform_lister = {
    .backend = &cublaslt_transform_backend,
    .needs_gpu = true,
    .list = list_transform,
    .name = name_cublaslt,
};
