/* Tilings, followed on the host as the kernel follows them. */
#include <stdlib.h>

#include "client/gpu/families/transpose/copy_tile.h"
#include "proto/base/memory.h"
#include "tests/unit/transposes.h"

struct place {
    int64_t global;
    int64_t shared;
};

static struct place place_of(const struct tile_loops *loops, uint32_t index)
{
    struct place place = {0};

    for (int d = 0; d < loops->rank; d++) {
        const struct tile_axis *axis = &loops->axes[d];
        uint32_t rest = (uint32_t)((uint64_t)index * axis->reciprocal >> 32);
        place.global += (index - rest * axis->extent) * axis->stride;
        place.shared += (int64_t)(index - rest * axis->extent) * axis->shared_stride;
        index = rest;
    }
    return place;
}

/* The tensors are numbers, one for each byte. False if an access is misaligned or not one piece. */
static bool move_tile(const struct tiling *tiling, int64_t from, int32_t *output, int64_t to)
{
    static int32_t tile[TILE_MAX_KIB * KIB];
    const struct tiled_arguments *a = &tiling->arguments;
    uint32_t element = (uint32_t)tiling->element_bytes;
    uint32_t load = a->source.access_bytes;
    uint32_t store = a->target.access_bytes;
    bool ok = true;

    for (uint32_t byte = 0; byte < a->tile_bytes; byte++) {
        int64_t start = from + place_of(&a->source, byte / load).global;
        tile[tile_swizzle(byte, a->swizzle_shift)] = (int32_t)(start + byte % load);
        ok = ok && start % load == 0;
    }
    for (uint32_t byte = 0; byte < a->tile_bytes; byte++) {
        int64_t start = to + place_of(&a->target, byte / store * store / element).global;
        int64_t shared = place_of(&a->target, byte / element).shared + byte % element;
        output[start + byte % store] = tile[tile_swizzle((uint32_t)shared, a->swizzle_shift)];
        ok = ok && start % store == 0;
    }
    return ok;
}

static bool move_tiles(const struct tiling *tiling, int32_t *output)
{
    bool ok = true;

    for (int64_t tile = 0; ok && tile < tiling->tiles; tile++) {
        int64_t index = tile;
        int64_t from = 0;
        int64_t to = 0;
        for (int d = 0; d < tiling->arguments.grid_rank; d++) {
            const struct grid_axis *axis = &tiling->arguments.grid[d];
            int64_t start = index % axis->count * axis->extent;
            start = start < axis->last_start ? start : axis->last_start;
            from += start * axis->from_stride;
            to += start * axis->to_stride;
            index /= axis->count;
        }
        ok = move_tile(tiling, from, output, to);
    }
    return ok;
}

Test(copy_tile, random_tilings_move_every_byte_to_its_place)
{
    unsigned seed = 1;
    int tiled = 0;

    for (int i = 0; i < 400; i++) {
        char line[256];
        struct text text = text_on(line, sizeof line);
        struct choice choice = {0};
        struct tiling tiling;
        struct error error;
        write_random_problem(&seed, &text);
        struct problem problem = parsed(line);
        choice_set_knob(&choice, TILE_KIB_KNOB, PICK(&seed, 1, 2, 8, 32));
        choice_set_knob(&choice, TILE_ASPECT_KNOB, PICK(&seed, -3, -1, 0, 0, 2, 3));
        choice_set_knob(&choice, TILE_ORDER_KNOB, PICK(&seed, 0, 1));
        choice_set_knob(&choice, TILE_STORE_KNOB, PICK(&seed, 1, 4, 16, 16));
        if (!copy_tile(&problem.graph, &choice, &tiling, &error))
            continue;
        struct tensor source = transpose_source(&problem.graph);
        int32_t *output = NEW_ARRAY(int32_t, tensor_span_bytes(&source));
        cr_assert(move_tiles(&tiling, output) && is_transposed(&source, output), "%s", line);
        free(output);
        tiled++;
    }
    cr_assert_gt(tiled, 300);
}

Test(copy_tile, narrow_dimensions_keep_wide_accesses)
{
    static const struct {
        const char *problem;
        uint32_t load_bytes, store_bytes;
    } cases[] = {
        {"transpose x=9x512x512x3 perm=0,3,1,2 dtype=u8", 16, 16},
        {"transpose x=9x3x224x224 perm=0,2,3,1", 16, 16},
        {"transpose x=96x75x96x80 perm=3,2,1,0", 16, 16},
        {"transpose x=1001x1000 perm=1,0 dtype=f16", 16, 2},
        {"transpose x=1024x1024 perm=1,0 dtype=u8 align=4", 4, 4},
    };
    struct choice choice = {0};
    struct tiling tiling;
    struct error error;

    choice_set_knob(&choice, TILE_KIB_KNOB, 16);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem = parsed(cases[i].problem);
        cr_assert(copy_tile(&problem.graph, &choice, &tiling, &error));
        cr_expect_eq(tiling.arguments.source.access_bytes, cases[i].load_bytes, "%zu", i);
        cr_expect_eq(tiling.arguments.target.access_bytes, cases[i].store_bytes, "%zu", i);
    }
}
