/* This lister has the engines of cuDNN's graph API, for every graph and for matrix products. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "daemon/worker/families/cudnn_reasons.h"
#include "daemon/worker/trials/trial.h"
#include "proto/base/clock.h"
#include "proto/result/cudnn_knobs.h"
#include "proto/result/short_list.h"
#include "proto/types/attention.h"

/* A convolution's engine 0 is a plain loop, which takes over a millisecond for this many. */
#define NAIVE_PRODUCTS 0x1p28

#define SPLIT_KNOB "split_k_slc"
#define MAX_SPLIT 128
#define TILE_ELEMENTS (128.0 * 128)

struct source {
    struct descriptors made;
    descriptor graph;
    /* A dynamic problem's graph without the mark, which most engines refuse. */
    descriptor fixed;
    bool compiles_fixed; /* there is nothing else, so each size has to be compiled */
};

static struct source *source_of(const struct listing *listing)
{
    return listing->state;
}

static bool open_source(struct listing *listing, struct error *error)
{
    struct source *source = listing->state;

    source->made = descriptors_for(listing->gpu, error);
    source->graph = descriptor_of_graph(&source->made, listing->graph);
    if (listing->graph->dynamic && !listing->graph->captured) {
        struct graph fixed = *listing->graph;
        fixed.dynamic = false;
        source->fixed = descriptor_of_graph(&source->made, &fixed);
    }
    return !source->made.failed;
}

/* The one that the most engines take. */
static descriptor graph_of(const struct listing *listing)
{
    return source_of(listing)->fixed ? source_of(listing)->fixed : source_of(listing)->graph;
}

static void close_source(struct listing *listing)
{
    descriptors_free(&source_of(listing)->made);
}

static uint32_t read_notes(struct descriptors *made, descriptor engine, const struct graph *graph)
{
    uint32_t notes = plan_notes(made, engine);

    /* The matmul engine that calls cuBLASLt uses TF32 and has no note that says so. */
    if (graph_multiplies_f32(graph) &&
        ((notes & NOTE_TENSOR_CORE) || graph_has_operation(graph, OP_MATMUL)))
        notes |= NOTE_TF32;
    return notes;
}

static bool suits_compute_type(const struct graph *graph, uint32_t notes)
{
    const struct operation *first = &graph->operations[0];

    return first->kind != OP_MATMUL || first->matmul.allow_tf32 || !(notes & NOTE_TF32);
}

static bool configure_for(struct listing *listing, descriptor graph, struct choice *choice,
                          struct error *error)
{
    struct descriptors made = descriptors_for(listing->gpu, error);
    descriptor engine = plan_engine(&made, graph, choice->algo_id);
    descriptor config = plan_config(&made, engine, choice);

    choice->notes = read_notes(&made, engine, listing->graph);
    bool ok = !made.failed && (suits_compute_type(listing->graph, choice->notes) ||
                               fail(error, STATUS_UNSUPPORTED, "it would compute in TF32"));
    /* An engine that cannot tell yet says 0, and building the plan corrects that. */
    if (ok)
        choice->workspace_bytes =
            (uint64_t)descriptor_get_number(&made, config, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
    descriptors_free(&made);
    return ok || listing_skip(listing, error);
}

static bool configure(struct listing *listing, struct choice *choice, struct error *error)
{
    const struct source *source = source_of(listing);

    if (configure_for(listing, source->graph, choice, error))
        return true;
    return source->fixed && configure_for(listing, source->fixed, choice, error) &&
           (source->compiles_fixed || !(choice->notes & NOTE_RUNTIME_COMPILED) ||
            fail(error, STATUS_UNSUPPORTED, "its kernel would serve only one size"));
}

/* Adds the engine and knobs if cuDNN accepts them, and otherwise sets `why_none`. */
static struct trial *add_candidate(struct listing *listing, struct choice choice,
                                   struct error *why_none)
{
    const struct graph *graph = listing->graph;

    if (!configure(listing, &choice, why_none))
        return NULL;
    struct trial *trial = listing_add(listing, &choice);
    trial->naive = choice.algo_id == 0 && graph->operation_count == 1 &&
                   operation_is_conv(graph->operations[0].kind) &&
                   graph_product_count(graph) > NAIVE_PRODUCTS;
    return trial;
}

/* A mode with nothing to suggest is no failure. */
static bool add_mode(struct listing *listing, descriptor graph, cudnnBackendHeurMode_t mode,
                     struct error *why_none)
{
    struct descriptors made = descriptors_for(listing->gpu, why_none);
    /* A program asks cuBLASLt about a matrix product. */
    bool is_usual = mode != CUDNN_HEUR_MODE_B &&
                    (listing->lister == &cudnn_lister || attention_is(listing->graph));
    double started_us = clock_thread_us();
    descriptor configs[MAX_SUGGESTIONS];
    int64_t count =
        plan_suggest(&made, graph, mode, listing->first_only ? 1 : MAX_SUGGESTIONS, configs);
    bool ok = !made.failed || why_none->status == STATUS_UNSUPPORTED;

    listing->heuristics_us += is_usual ? clock_thread_us() - started_us : 0;
    for (int64_t i = 0; i < count; i++) {
        struct descriptors reader = descriptors_for(listing->gpu, why_none);
        struct choice choice;
        struct trial *trial = plan_read_config(&reader, configs[i], &choice)
                                  ? add_candidate(listing, choice, why_none)
                                  : NULL;
        if (trial)
            trial->is_usual |= is_usual;
        if (reader.failed)
            listing_skip(listing, why_none);
        descriptors_free(&reader);
    }
    descriptors_free(&made);
    return ok;
}

static bool add_heuristics(struct listing *listing, struct error *why_none)
{
    static const cudnnBackendHeurMode_t modes[] = {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B,
                                                   CUDNN_HEUR_MODE_FALLBACK};
    const struct source *source = source_of(listing);

    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if ((listing->exhaustive || modes[i] != CUDNN_HEUR_MODE_B) &&
            ((source->fixed && !add_mode(listing, source->fixed, modes[i], why_none)) ||
             !add_mode(listing, source->graph, modes[i], why_none)))
            return false;
    return true;
}

/* Left to itself, a compiled engine gives a weight gradient to a few of the GPU's multiprocessors,
 * and would look too slow for its knobs to be searched. This is a guess, not a suggestion. */
static void propose_splits(struct listing *listing, size_t first)
{
    double tiles = ceil((double)tensor_elements(graph_output(listing->graph)) / TILE_ELEMENTS);
    int64_t split = (int64_t)fmin(listing->gpu->device.sm_count / tiles, MAX_SPLIT);
    struct error ignored;

    for (size_t i = first, end = listing->trials->count; split > 1 && i < end; i++) {
        struct choice choice = listing->trials->items[i]->choice;
        if (trial_is_compiled(listing->trials->items[i]) && choice.knob_count == 0 &&
            choice_set_knob(&choice, SPLIT_KNOB, split) && configure(listing, &choice, &ignored))
            trial_new(listing->trials, listing->lister, &choice);
    }
}

static void add_every_engine(struct listing *listing)
{
    struct error ignored;
    struct descriptors made = descriptors_for(listing->gpu, &ignored);
    int64_t count = descriptor_get_number(&made, graph_of(listing),
                                          CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT);

    for (int64_t index = 0; index < count; index++)
        add_candidate(listing, (struct choice){.algo_id = index}, &ignored);
}

/* `error` holds what the heuristics have said so far. */
static void explain_none(struct listing *listing, struct error *error)
{
    struct cudnn_reasons reasons;
    struct error ignored;

    cudnn_reasons_begin(&listing->gpu->vendor, &reasons);
    add_heuristics(listing, &ignored);
    cudnn_reasons_end(&listing->gpu->vendor, &reasons);
    error_set(error, STATUS_UNSUPPORTED, "no engine supports this graph (%s)%s",
              *reasons.text ? reasons.text : error->message,
              listing->gpu->profile ? "; engines that compile need a GPU, not a profile" : "");
}

static bool has_useful_trial(const struct listing *listing, size_t first)
{
    for (size_t i = first; i < listing->trials->count; i++)
        if (!listing->trials->items[i]->naive)
            return true;
    return false;
}

/* cuDNN makes a context to check some of its precompiled engines, so the list is read no further.
 */
static bool list_first(struct listing *listing, struct error *error)
{
    if (!add_mode(listing, source_of(listing)->graph, CUDNN_HEUR_MODE_A, error))
        return false;
    const struct choice *first = listing->trials->count ? &listing->trials->items[0]->choice : NULL;
    return (first && short_list_ends_with(first->notes, first->workspace_bytes)) ||
           fail(error, STATUS_INVALID, "cuDNN's first suggestion does not suit every program");
}

static bool list(struct listing *listing, struct error *error)
{
    size_t before = listing->trials->count;

    *error = (struct error){STATUS_UNSUPPORTED, "its heuristics suggest none"};
    if (listing->first_only)
        return list_first(listing, error);
    if (!add_heuristics(listing, error))
        return false;
    source_of(listing)->compiles_fixed =
        source_of(listing)->fixed && !has_useful_trial(listing, before);
    if (source_of(listing)->compiles_fixed && !add_heuristics(listing, error))
        return false;
    /* Only for suggested engines: on an H100, engine 69 hangs with any split. */
    if (listing->exhaustive && graph_has_operation(listing->graph, OP_CONV_BACKWARD_FILTER))
        propose_splits(listing, before);
    if (listing->exhaustive || listing->trials->count == before)
        add_every_engine(listing);
    if (listing->trials->count == before)
        explain_none(listing, error);
    return listing->trials->count > before;
}

static void add_range(struct descriptors *made, descriptor info, Pretune__Engine *engine)
{
    cudnnBackendKnobType_t type = 0;
    int64_t low = descriptor_get_number(made, info, CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE);
    int64_t high = descriptor_get_number(made, info, CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE);
    int64_t stride = descriptor_get_number(made, info, CUDNN_ATTR_KNOB_INFO_STRIDE);

    descriptor_get(made, info, CUDNN_ATTR_KNOB_INFO_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type);
    if (made->failed)
        return;
    struct knob named = plan_knob(type, 0);
    struct knob_kind kind = *cudnn_knob_kind(type);
    kind.name = named.name;
    ranges_add(engine, kind, low, high)->stride = MAX(stride, 1);
}

static void ranges(struct listing *listing, const struct choice *choice, Pretune__Engine *engine)
{
    struct error ignored;
    struct descriptors made = descriptors_for(listing->gpu, &ignored);
    descriptor infos[MAX_KNOBS];
    int64_t count = descriptor_get_many(
        &made, plan_engine(&made, graph_of(listing), choice->algo_id), CUDNN_ATTR_ENGINE_KNOB_INFO,
        CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, MAX_KNOBS, infos);

    for (int64_t i = 0; i < count; i++)
        add_range(&made, infos[i], engine);
    descriptors_free(&made);
}

static void name(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    text_add(text, CUDNN_ENGINE_PREFIX "%" PRId64, choice->algo_id);
}

/* A quick search with this lister compiles only what a request needs. It is for matrix products,
 * most of which cuBLASLt serves, and for attention, of which a program whose lengths change leaves
 * many problems to tune. */
static const struct lister on_demand_lister = {
    .backend = &cudnn_backend,
    .needs_compiler = true,
    .compiles_on_demand = true,
    .state_bytes = sizeof(struct source),
    .open = open_source,
    .close = close_source,
    .list = list,
    .ranges = ranges,
    .configure = configure,
    .name = name,
};

static const struct lister *adapt(const struct problem *problem)
{
    return problem->type->class == CLASS_MATMUL || attention_is(&problem->graph) ? &on_demand_lister
                                                                                 : &cudnn_lister;
}

const struct lister cudnn_lister = {
    .backend = &cudnn_backend,
    .needs_compiler = true,
    .quick_count = 10,
    .lists_by_speed = true,
    .adapt = adapt,
    .state_bytes = sizeof(struct source),
    .open = open_source,
    .close = close_source,
    .list = list,
    .ranges = ranges,
    .configure = configure,
    .name = name,
};
