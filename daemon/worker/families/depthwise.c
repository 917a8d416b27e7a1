/* This lister has the candidates of our own depthwise kernels. They differ only in how the work
 * is divided. A thread loads its filters once, so it is best if the blocks just fill the GPU,
 * once or a few times over. */
#include <limits.h>
#include <sys/param.h>

#include "client/gpu/families/depthwise/depthwise_launch.h"
#include "daemon/worker/trials/trial.h"

/* Two to four blocks fit on a multiprocessor at once, depending on the kernel. */
static const int blocks_per_sm[] = {USUAL_BLOCKS_PER_SM, 3, 2, 8, 16};

/* `whole` has one strip, and one item for each thread. */
static void add_for_blocks(struct listing *listing, const struct depthwise_launch *whole,
                           int64_t blocks, struct error *error)
{
    struct choice choice = depthwise_launch_choice(whole, blocks);

    if (listing_prepares(listing, &choice, error))
        listing_add(listing, &choice);
}

static bool list(struct listing *listing, struct error *error)
{
    struct depthwise_launch whole;

    if (!depthwise_launch_of(listing->graph, &(struct choice){0}, &whole, error))
        return false;
    size_t before = listing->trials->count;
    for (size_t i = 0; i < COUNT_OF(blocks_per_sm); i++)
        add_for_blocks(listing, &whole, (int64_t)blocks_per_sm[i] * listing->gpu->device.sm_count,
                       error);
    return listing->trials->count > before;
}

static void ranges(struct listing *listing, const struct choice *choice, Pretune__Engine *engine)
{
    struct depthwise_launch whole;

    (void)choice;
    if (!depthwise_launch_of(listing->graph, &(struct choice){0}, &whole, &(struct error){0}))
        return;
    ranges_add(engine,
               (struct knob_kind){DEPTHWISE_ITEMS_KNOB, KNOB_COUNT,
                                  "the tiles that one thread works through"},
               1, MIN(whole.arguments.items, DEPTHWISE_MOST_ITEMS));
    ranges_add(engine,
               (struct knob_kind){DEPTHWISE_STRIPS_KNOB, KNOB_COUNT,
                                  "the parts into which an image's rows are cut"},
               1, depthwise_launch_most_strips(&whole));
}

static void name(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    (void)choice;
    text_add(text, "pretune_depthwise");
}

const struct lister depthwise_lister = {
    .backend = &depthwise_backend,
    .needs_gpu = true,
    .quick_count = INT_MAX,
    .list = list,
    .ranges = ranges,
    .configure = listing_prepares,
    .name = name,
};
