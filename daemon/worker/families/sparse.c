/* These two listers have the candidates for gather-GEMM-scatter: our fused kernel with each of
 * its tiles, and cuBLASLt between a gather and a scatter. */
#include <inttypes.h>
#include <sys/param.h>

#include "client/gpu/families/sparse/sparse_fused.h"
#include "client/gpu/families/sparse/sparse_separate.h"
#include "daemon/worker/trials/trial.h"
#include "proto/base/memory.h"

/* A tile may be this much wider than the smallest that holds the matrix, and need this many tiles
 * side by side. */
#define MAX_WASTE 2
#define MAX_ABREAST 4

#define SUGGESTIONS_PER_PRECISION 4

static bool configure_fused(struct listing *listing, struct choice *choice, struct error *error)
{
    struct sparse_shape shape = sparse_shape_of(listing->graph);

    choice->notes = NOTE_TENSOR_CORE | (choice_knob(choice, FUSED_TF32_KNOB, 0) ? NOTE_TF32 : 0) |
                    (shape.form == SPARSE_TN ? NOTE_SPLIT_K | NOTE_NONDETERMINISTIC : 0);
    return listing_prepares(listing, choice, error);
}

static bool suits(int64_t tile, int64_t size, int64_t widest)
{
    return tile <= MAX_WASTE * MAX(size, 16) && tile * MAX_ABREAST >= MIN(size, widest);
}

static void add_tile(struct listing *listing, int64_t number, bool tf32, struct error *error)
{
    struct sparse_shape shape = sparse_shape_of(listing->graph);
    const struct fused_tile *tile = fused_tile(shape.form, number);
    bool sums_rows = shape.form == SPARSE_TN;
    bool is_short = shape.k * dtypes[shape.dtype].bytes <= 2 * (int64_t)tile->depth_bytes;
    struct choice choice = {0};

    if (sums_rows ? !suits(tile->m, shape.k, MIN(shape.n, 256)) ||
                        !suits(tile->n, shape.n, MIN(shape.k, 256))
                  : !suits(tile->n, shape.n, 256))
        return;
    choice_set_knob(&choice, FUSED_TILE_KNOB, number);
    if (shape.dtype == DTYPE_F32)
        choice_set_knob(&choice, FUSED_TF32_KNOB, tf32);
    for (int stages = sums_rows || !is_short ? 3 : 2; stages >= 2; stages--) {
        choice_set_knob(&choice, FUSED_STAGES_KNOB, stages);
        for (int waves = 1; waves <= (sums_rows ? 4 : 1); waves *= 2) {
            if (sums_rows)
                choice_set_knob(&choice, FUSED_WAVES_KNOB, waves);
            if (configure_fused(listing, &choice, error))
                listing_add(listing, &choice);
        }
    }
}

static bool list_fused(struct listing *listing, struct error *error)
{
    struct sparse_shape shape = sparse_shape_of(listing->graph);
    size_t before = listing->trials->count;

    for (int tf32 = shape.dtype == DTYPE_F32; tf32 >= 0; tf32--)
        for (int64_t number = 0; fused_tile(shape.form, number); number++)
            add_tile(listing, number, tf32, error);
    return listing->trials->count > before;
}

static void ranges_fused(struct listing *listing, const struct choice *choice,
                         Pretune__Engine *engine)
{
    struct sparse_shape shape = sparse_shape_of(listing->graph);
    int64_t last = 0;

    (void)choice;
    while (fused_tile(shape.form, last + 1))
        last++;
    ranges_add(
        engine,
        (struct knob_kind){FUSED_TILE_KNOB, KNOB_CHOICE, "the shape of a block's output tile"}, 0,
        last);
    ranges_add(engine,
               (struct knob_kind){FUSED_STAGES_KNOB, KNOB_COUNT,
                                  "the depth of the pipeline through shared memory"},
               2, SPARSE_MAX_STAGES);
    if (shape.form == SPARSE_TN)
        ranges_add(
            engine,
            (struct knob_kind){FUSED_WAVES_KNOB, KNOB_COUNT,
                               "blocks that the rows are split over, for each multiprocessor"},
            1, FUSED_MAX_WAVES);
    if (shape.dtype == DTYPE_F32)
        ranges_add(engine,
                   (struct knob_kind){
                       FUSED_TF32_KNOB, KNOB_BOOL,
                       "round the inputs to TF32; 0 keeps f32's precision with three products"},
                   0, 1);
}

static void name_fused(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    (void)choice;
    text_add(text, "pretune_fused");
}

const struct lister sparse_fused_lister = {
    .backend = &sparse_fused_backend,
    .needs_gpu = true,
    .quick_count = INT_MAX,
    .list = list_fused,
    .ranges = ranges_fused,
    .configure = configure_fused,
    .name = name_fused,
};

/* cuBLASLt's own family, at work on the product in the middle. */
struct middle {
    struct problem product;
    struct trials trials;
    struct listing listing;
};

static bool open_separate(struct listing *listing, struct error *error)
{
    struct middle *middle = listing->state;

    separate_product(listing->graph, sparse_shape_of(listing->graph).typical_rows,
                     &middle->product);
    middle->listing = (struct listing){
        .gpu = listing->gpu,
        .graph = &middle->product.graph,
        .workspace_cap_bytes = listing->workspace_cap_bytes,
        .lister = &cublaslt_lister,
        .state = NEW_ARRAY(char, cublaslt_lister.state_bytes),
        .trials = &middle->trials,
    };
    return cublaslt_lister.open(&middle->listing, error);
}

static void close_separate(struct listing *listing)
{
    struct middle *middle = listing->state;

    cublaslt_lister.close(&middle->listing);
    free(middle->listing.state);
    trials_free_all(&middle->trials);
}

static bool list_separate(struct listing *listing, struct error *error)
{
    struct middle *middle = listing->state;
    int added[2] = {0};

    if (!cublaslt_lister.list(&middle->listing, error))
        return false;
    for (size_t i = 0; i < middle->trials.count; i++) {
        struct choice choice = middle->trials.items[i]->choice;
        int *count = &added[(choice.notes & NOTE_TF32) != 0];
        if ((listing->exhaustive || *count < SUGGESTIONS_PER_PRECISION) &&
            listing_prepares(listing, &choice, error) && listing_add(listing, &choice))
            ++*count;
    }
    return added[0] + added[1] > 0;
}

static void name_separate(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    text_add(text, "separate_cublaslt_algo_%" PRId64, choice->algo_id);
}

const struct lister sparse_separate_lister = {
    .backend = &sparse_separate_backend,
    .needs_gpu = true,
    .quick_count = INT_MAX,
    .state_bytes = sizeof(struct middle),
    .open = open_separate,
    .close = close_separate,
    .list = list_separate,
    .name = name_separate,
};
