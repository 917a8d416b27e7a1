#include "client/gpu/families/transpose/copy_banks.h"

#include <limits.h>
#include <sys/param.h>

#define LANES 32
#define BANKS 32
#define WORD_BYTES 4
#define SAMPLES 8
#define LEAST_SHIFT 3 /* with less, the swizzle would change the bits that it depends on */
#define MOST_SHIFT 10
#define SWIZZLE_COST (SAMPLES / 2) /* its instructions weigh as much as half a conflict a read */

/* The offsets that the lanes of a warp read together, before the swizzle. */
struct warp_read {
    int lanes;
    uint32_t offsets[LANES];
};

/* Follows store_tile() and gather() for a tile at the start of aligned tensors. */
static struct warp_read sample_read(const struct shifted_arguments *a, uint32_t element_bytes,
                                    uint32_t sample)
{
    uint32_t slots = a->banks.row_modulus * a->target.row_chunks;
    uint32_t first = howmany(slots, LANES) * sample / SAMPLES * LANES;
    uint32_t byte = sample * 5 * element_bytes % CHUNK_BYTES;
    struct warp_read read = {0};

    for (uint32_t n = first; n < MIN(first + LANES, slots); n++) {
        struct chunk_slot slot = target_slot_of(a, n);
        struct tile_place row = tile_place_of(&a->target.starts, slot.row);
        uint32_t column = slot.offset - (uint32_t)row.global % a->seam_bytes +
                          (byte ^ gather_turn(&a->banks, n) * WORD_BYTES);
        if (slot.row < a->target.rows && column < a->target.extent * a->target.index_bytes)
            read.offsets[read.lanes++] =
                row.shared + tile_place_of(&a->columns, column / element_bytes).shared;
    }
    return read;
}

/* A read takes as many passes as its busiest bank has different words. */
static int count_passes(const struct warp_read *read, uint32_t shift)
{
    uint32_t words[BANKS][LANES];
    int counts[BANKS] = {0};
    int passes = 0;

    for (int lane = 0; lane < read->lanes; lane++) {
        uint32_t word = tile_swizzle(read->offsets[lane], shift) / WORD_BYTES;
        uint32_t bank = word % BANKS;
        int i = 0;
        while (i < counts[bank] && words[bank][i] != word)
            i++;
        words[bank][i] = word;
        counts[bank] = MAX(counts[bank], i + 1);
        passes = MAX(passes, counts[bank]);
    }
    return passes;
}

static int count_all_passes(const struct warp_read *reads, uint32_t shift)
{
    int passes = 0;

    for (int s = 0; s < SAMPLES; s++)
        passes += count_passes(&reads[s], shift);
    return passes;
}

static int choose_swizzle(struct shifted_arguments *a, int element_bytes)
{
    struct warp_read reads[SAMPLES];

    for (uint32_t s = 0; s < SAMPLES; s++)
        reads[s] = sample_read(a, (uint32_t)element_bytes, s);

    int least = count_all_passes(reads, NO_SWIZZLE);

    a->banks.swizzle_shift = NO_SWIZZLE;
    for (uint32_t shift = LEAST_SHIFT; shift <= MOST_SHIFT && least > SAMPLES + SWIZZLE_COST;
         shift++) {
        int cost = count_all_passes(reads, shift) + SWIZZLE_COST;
        if (cost < least) {
            least = cost;
            a->banks.swizzle_shift = shift;
        }
    }
    return least;
}

/* A step is a power of two, so it reaches every row modulo an odd number. */
static struct bank_plan plan_of(uint32_t rows, uint32_t row_step, bool turns)
{
    struct bank_plan plan = {.turn_mask = turns ? 3 : 0, .row_step = 1, .row_modulus = rows};

    if (row_step > 1 && rows >= 4 * row_step) {
        plan.row_step = row_step;
        plan.row_modulus = rows | 1;
        plan.row_reciprocal = UINT32_MAX / plan.row_modulus + 1;
    }
    return plan;
}

double copy_banks_choose(struct shifted_arguments *arguments, int element_bytes)
{
    uint32_t in_word = (uint32_t)howmany(WORD_BYTES, element_bytes);
    struct bank_plan best = {0};
    int least = INT_MAX;

    /* Wider elements take so few reads that a swizzle is enough. */
    for (int variant = 0; variant < (in_word > 1 ? 4 : 1); variant++) {
        arguments->banks = plan_of(arguments->target.rows, variant & 2 ? in_word : 1, variant & 1);
        int cost = choose_swizzle(arguments, element_bytes);
        if (cost < least) {
            least = cost;
            best = arguments->banks;
        }
    }
    arguments->banks = best;
    return (double)least / SAMPLES;
}
