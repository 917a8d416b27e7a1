/* These tests follow the plans of the shifted and the rows kernel on the host, as the kernels do,
 * and check which kernel a transpose gets without tuning. */
#include <sys/param.h>

#include "client/gpu/families/transpose/copy.h"
#include "client/gpu/families/transpose/copy_banks.h"
#include "client/gpu/families/transpose/copy_rows.h"
#include "client/gpu/families/transpose/copy_shifted.h"
#include "proto/base/memory.h"
#include "tests/unit/transposes.h"

#define UNWRITTEN INT32_MIN

struct block {
    const struct shifted_tiling *tiling;
    int64_t from_address, to_address; /* of the tensors */
    int64_t from, to;                 /* of the tile, in them */
    uint32_t source_extent, target_extent, halo;
    uint32_t origin;
    int32_t shared[SHIFTED_MAX_SHARED_BYTES];
};

static void place_block(struct block *block, int64_t index)
{
    const struct shifted_arguments *a = &block->tiling->arguments;

    block->from = block->to = block->halo = 0;
    block->source_extent = a->source.extent;
    block->target_extent = a->target.extent;
    for (int d = 0; d < a->grid_rank; index /= a->grid[d++].count) {
        const struct shifted_axis *axis = &a->grid[d];
        int64_t start = index % axis->count * axis->extent;
        int64_t first = MAX(start - axis->halo, 0);
        uint32_t extent = (uint32_t)(MIN(start + axis->extent, axis->size) - first);
        block->from += first * axis->from_stride;
        block->to += first * axis->to_stride;
        block->halo += (uint32_t)(start - first);
        block->source_extent = d == a->source.grid_axis ? extent : block->source_extent;
        block->target_extent = d == a->target.grid_axis ? extent : block->target_extent;
    }
    block->origin = (uint32_t)(block->from_address + block->from) % CHUNK_BYTES;
    for (uint32_t i = 0; i < block->tiling->shared_bytes; i++)
        block->shared[i] = UNWRITTEN;
}

/* Returns false if a chunk is misaligned, lands on another one, or leaves shared memory. */
static bool load_tile(struct block *block)
{
    const struct shifted_arguments *a = &block->tiling->arguments;
    uint32_t rows = MIN(a->source.rows, block->target_extent * a->source.rows_per_cut);

    for (uint32_t n = 0; n < rows * a->source.row_chunks; n++) {
        struct chunk_slot slot = chunk_slot_of(&a->source, n);
        struct tile_place row = tile_place_of(&a->source.starts, slot.row);
        int64_t column = (int64_t)slot.offset - (block->origin + row.shared) % CHUNK_BYTES;
        int64_t offset = block->from + row.global + column;
        uint32_t shared =
            tile_swizzle((uint32_t)(block->origin + row.shared + column), a->banks.swizzle_shift);
        if (column >= (int64_t)block->source_extent * a->source.index_bytes)
            continue;
        if ((block->from_address + offset) % CHUNK_BYTES || shared >= block->tiling->shared_bytes ||
            block->shared[shared] != UNWRITTEN)
            return false;
        for (uint32_t i = 0; i < CHUNK_BYTES; i++)
            block->shared[shared + i] = (int32_t)(offset + i);
    }
    return true;
}

/* Returns how many bytes it stored. */
static int64_t store_tile(const struct block *block, int32_t *output)
{
    const struct shifted_arguments *a = &block->tiling->arguments;
    uint32_t element = (uint32_t)block->tiling->element_bytes;
    uint32_t rows = MIN(a->target.rows, block->source_extent * a->target.rows_per_cut);
    int64_t row_bytes = (int64_t)block->target_extent * a->target.index_bytes;
    int64_t halo_bytes = (int64_t)block->halo * a->target.index_bytes;
    int64_t stored = 0;

    for (uint32_t n = 0; n < a->banks.row_modulus * a->target.row_chunks; n++) {
        struct chunk_slot slot = target_slot_of(a, n);
        struct tile_place row = tile_place_of(&a->target.starts, slot.row);
        int64_t to = block->to + row.global;
        int64_t first =
            halo_bytes - (block->to_address + to + halo_bytes) % a->seam_bytes + slot.offset;
        int64_t end = slot.row < rows ? MIN(first + CHUNK_BYTES, row_bytes) : 0;
        for (int64_t byte = MAX(first, 0); byte < end; byte++, stored++) {
            uint32_t shared = block->origin + row.shared + (uint32_t)byte % element +
                              tile_place_of(&a->columns, (uint32_t)byte / element).shared;
            output[to + byte] = block->shared[tile_swizzle(shared, a->banks.swizzle_shift)];
        }
    }
    return stored;
}

static bool moves_every_byte_once(const struct graph *graph, const struct shifted_tiling *tiling,
                                  unsigned *seed)
{
    static struct block block;
    struct tensor source = transpose_source(graph);
    int32_t *output = NEW_ARRAY(int32_t, tiling->arguments.tensor_bytes);
    int64_t stored = 0;
    bool ok = true;

    block.tiling = tiling;
    block.from_address = graph->tensors[TRANSPOSE_X].alignment_bytes * (rand_r(seed) % 32);
    block.to_address = graph->tensors[TRANSPOSE_Y].alignment_bytes * (rand_r(seed) % 32);
    for (int64_t tile = 0; ok && tile < tiling->tiles; tile++) {
        place_block(&block, tile);
        ok = load_tile(&block);
        stored += store_tile(&block, output);
    }
    ok = ok && stored == (int64_t)tiling->arguments.tensor_bytes && is_transposed(&source, output);
    block.tiling = NULL;
    free(output);
    return ok;
}

static struct problem random_problem(unsigned *seed, char *line, size_t size)
{
    struct text text = text_on(line, size);

    write_random_problem(seed, &text);

    struct problem problem = parsed(line);

    for (int t = TRANSPOSE_X; t <= TRANSPOSE_Y; t++) {
        struct tensor *tensor = &problem.graph.tensors[t];
        if (rand_r(seed) % 3 == 0)
            tensor->alignment_bytes = dtypes[tensor->dtype].bytes;
    }
    return problem;
}

Test(copy_shifted, random_tilings_move_every_byte_once_to_its_place)
{
    unsigned seed = 1;
    int tiled = 0;

    for (int i = 0; i < 400; i++) {
        char line[256];
        struct problem problem = random_problem(&seed, line, sizeof line);
        struct choice choice = {0};
        struct shifted_tiling tiling;
        struct error error;
        choice_set_knob(&choice, TILE_KIB_KNOB, PICK(&seed, 1, 2, 8, 32));
        choice_set_knob(&choice, TILE_ASPECT_KNOB, PICK(&seed, -3, -1, 0, 0, 2, 3));
        choice_set_knob(&choice, TILE_ORDER_KNOB, PICK(&seed, 0, 1));
        choice_set_knob(&choice, SHIFTED_SEAM_KNOB, PICK(&seed, 16, 32));
        if (!copy_shifted(&problem.graph, &choice, &tiling, &error))
            continue;
        cr_assert(moves_every_byte_once(&problem.graph, &tiling, &seed), "%s", line);
        tiled++;
    }
    cr_assert_gt(tiled, 250);
}

Test(copy_shifted, odd_matrices_get_a_halo_and_few_bank_conflicts)
{
    static const char *const lines[] = {
        "transpose x=4097x4097 perm=1,0 dtype=u8",
        "transpose x=4097x4097 perm=1,0 dtype=f16",
        "transpose x=50257x8192 perm=1,0 dtype=u8",
        "transpose x=8192x8192 perm=1,0 dtype=f16 align=2",
    };

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct problem problem = parsed(lines[i]);
        struct choice choice = copy_default_choice(&problem.graph);
        struct shifted_tiling tiling;
        struct shifted_arguments *a = &tiling.arguments;
        struct error error;
        cr_assert(copy_shifted(&problem.graph, &choice, &tiling, &error), "%s", lines[i]);
        cr_expect_gt(a->grid[a->target.grid_axis].halo, 0, "%s", lines[i]);
        cr_expect_lt(copy_banks_choose(a, tiling.element_bytes), 3, "%s", lines[i]);
    }
}

Test(copy_shifted, unknown_knob_values_are_refused)
{
    static const struct knob knobs[] = {
        {TILE_KIB_KNOB, 0}, {TILE_KIB_KNOB, 64}, {TILE_ASPECT_KNOB, 4}, {SHIFTED_SEAM_KNOB, 24}};
    struct problem problem = parsed("transpose x=1001x1001 perm=1,0 dtype=f16");
    struct shifted_tiling tiling;
    struct error error;

    for (size_t i = 0; i < COUNT_OF(knobs); i++) {
        struct choice choice = copy_default_choice(&problem.graph);
        choice_set_knob(&choice, knobs[i].name, knobs[i].value);
        cr_expect_not(copy_shifted(&problem.graph, &choice, &tiling, &error), "%zu", i);
    }
}

static int64_t divide(int64_t number, uint64_t reciprocal)
{
    return (int64_t)(__extension__(unsigned __int128) number * reciprocal >> 64);
}

static int64_t origin_of(const struct rows_arguments *a, int64_t byte)
{
    int64_t row = divide(byte, a->row_reciprocal);
    int64_t offset = byte - row * (int64_t)a->row_bytes + row * a->terms[0].step;

    for (int t = 1; t < a->term_count; t++)
        offset += divide(row, a->terms[t].reciprocal) * a->terms[t].step;
    return offset;
}

Test(copy_rows, random_plans_find_the_origin_of_every_byte)
{
    unsigned seed = 1;
    int planned = 0;

    for (int i = 0; i < 400; i++) {
        char line[256];
        struct problem problem = random_problem(&seed, line, sizeof line);
        struct tensor source = transpose_source(&problem.graph);
        struct rows_arguments a;
        struct error error;
        if (!copy_rows(&problem.graph, &a, &error))
            continue;
        int32_t *output = NEW_ARRAY(int32_t, a.tensor_bytes);
        for (int64_t byte = 0; byte < (int64_t)a.tensor_bytes; byte++)
            output[byte] = (int32_t)origin_of(&a, byte);
        cr_assert(is_transposed(&source, output), "%s", line);
        free(output);
        planned++;
    }
    cr_assert_gt(planned, 40);
}

Test(copy, the_default_choice_suits_the_rows)
{
    static const struct {
        const char *problem;
        enum copy_algo algo;
    } cases[] = {
        {"transpose x=9x3x224x224 perm=0,2,3,1", COPY_PLANES},
        {"transpose x=9x256x56x56 perm=0,2,3,1 dtype=f16", COPY_TILED},
        {"transpose x=9x256x55x55 perm=0,2,3,1 dtype=f16", COPY_SHIFTED},
        {"transpose x=9x3x227x227 perm=0,2,3,1 dtype=f16", COPY_SHIFTED},
        {"transpose x=1024x1024 perm=1,0 dtype=f16 align=2", COPY_SHIFTED},
        {"transpose x=513x513x3 perm=1,0,2 dtype=u8", COPY_SHIFTED},
        {"transpose x=65x67x1001 perm=1,0,2 dtype=f16", COPY_ROWS},
        {"transpose x=65x67x128 perm=1,0,2 dtype=f16", COPY_DIRECT},
        {"transpose x=3x5 perm=1,0 dtype=u8", COPY_TILED},
        {"transpose x=1x1 perm=1,0", COPY_DIRECT},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct problem problem = parsed(cases[i].problem);
        cr_expect_eq(copy_default_choice(&problem.graph).algo_id, cases[i].algo, "%s",
                     cases[i].problem);
    }
}
