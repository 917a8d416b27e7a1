/* cuDNN's engines, for convolutions, captured graphs and matmul. */
#include <inttypes.h>
#include <sys/param.h>

#include "client/gpu/cudnn_plan.h"
#include "daemon/worker/family.h"

#define MAX_SUGGESTIONS 200

/* A knob with at most this many values has them all as neighbours. */
#define FEW_VALUES 12

struct source {
    struct listing *listing;
    descriptor graph;
    struct error *why_none; /* the last refusal */
    size_t added;
};

static uint32_t read_notes(struct descriptors *made, descriptor engine, const struct graph *graph)
{
    uint32_t notes = plan_notes(made, engine);

    /* The matmul engine that calls cuBLASLt uses TF32 and has no note that says so. */
    if (graph->tensors[0].dtype == DTYPE_F32 &&
        ((notes & NOTE_TENSOR_CORE) || graph->operations[0].kind == OP_MATMUL))
        notes |= NOTE_TF32;
    return notes;
}

static bool suits_compute_type(const struct graph *graph, uint32_t notes)
{
    const struct operation *first = &graph->operations[0];

    return first->kind != OP_MATMUL || first->matmul.allow_tf32 || !(notes & NOTE_TF32);
}

/* Adds the engine and knobs if cuDNN accepts them. */
static void offer(struct source *source, struct choice choice)
{
    const struct graph *graph = source->listing->graph;
    struct descriptors made = descriptors_for(source->listing->gpu, source->why_none);
    descriptor engine = plan_engine(&made, source->graph, choice.algo_id);
    descriptor config = plan_config(&made, engine, &choice);

    choice.notes = read_notes(&made, engine, graph);
    if (!made.failed && suits_compute_type(graph, choice.notes)) {
        /* An engine that cannot tell yet says 0, and building the plan corrects that. */
        choice.workspace_bytes =
            (uint64_t)descriptor_get_number(&made, config, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE);
        listing_add(source->listing, &choice);
        source->added++;
    }
    descriptors_free(&made);
}

static void offer_suggestion(struct source *source, descriptor config)
{
    struct descriptors made = descriptors_for(source->listing->gpu, source->why_none);
    struct choice choice = {0};
    descriptor knobs[MAX_KNOBS + 1];
    descriptor engine = NULL;
    bool fits = true;

    descriptor_get_many(&made, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR,
                        1, &engine);
    choice.algo_id = descriptor_get_number(&made, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    int64_t count =
        descriptor_get_many(&made, config, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                            CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, COUNT_OF(knobs), knobs);
    for (int64_t i = 0; i < count; i++) {
        cudnnBackendKnobType_t type = 0;
        descriptor_get(&made, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1,
                       &type);
        struct knob knob = plan_knob(
            type, descriptor_get_number(&made, knobs[i], CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
        fits = fits && choice_set_knob(&choice, knob.name, knob.value);
    }
    if (fits && !made.failed)
        offer(source, choice);
    descriptors_free(&made);
}

/* A mode with nothing to suggest is no failure. */
static bool offer_heuristics(struct source *source, cudnnBackendHeurMode_t mode)
{
    struct descriptors made = descriptors_for(source->listing->gpu, source->why_none);
    descriptor heuristics = descriptor_new(&made, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    descriptor configs[MAX_SUGGESTIONS];

    descriptor_link(&made, heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, source->graph);
    descriptor_set(&made, heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    descriptor_link_profile(&made, heuristics, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    descriptor_finalize(&made, heuristics, "asking the heuristics");
    int64_t count = descriptor_get(&made, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    count = descriptor_get_many(&made, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, MIN(count, MAX_SUGGESTIONS),
                                configs);
    bool ok = !made.failed || source->why_none->status == STATUS_UNSUPPORTED;
    for (int64_t i = 0; i < count; i++)
        offer_suggestion(source, configs[i]);
    descriptors_free(&made);
    return ok;
}

static void offer_every_engine(struct source *source, struct descriptors *made)
{
    int64_t count =
        descriptor_get_number(made, source->graph, CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT);

    for (int64_t index = 0; index < count; index++)
        offer(source, (struct choice){.algo_id = index});
}

static bool list(struct listing *listing, struct error *error)
{
    struct descriptors made = descriptors_for(listing->gpu, error);
    struct source source = {listing, descriptor_of_graph(&made, listing->graph), error, 0};

    if (source.graph)
        *error = (struct error){STATUS_UNSUPPORTED, "its heuristics suggest none"};
    bool ok = source.graph && offer_heuristics(&source, CUDNN_HEUR_MODE_A) &&
              (!listing->exhaustive || offer_heuristics(&source, CUDNN_HEUR_MODE_B)) &&
              offer_heuristics(&source, CUDNN_HEUR_MODE_FALLBACK);
    struct error reason = *error;

    if (ok && (listing->exhaustive || source.added == 0))
        offer_every_engine(&source, &made);
    descriptors_free(&made);
    if (ok && source.added == 0)
        return fail(error, STATUS_UNSUPPORTED, "no engine supports this graph (%s)",
                    reason.message);
    return ok;
}

static void offer_value(struct source *source, struct choice choice, const char *name,
                        int64_t value)
{
    if (choice_set_knob(&choice, name, value))
        offer(source, choice);
}

static void vary_knob(struct source *source, struct descriptors *made, descriptor info,
                      const struct choice *choice)
{
    cudnnBackendKnobType_t type = 0;
    int64_t low = descriptor_get_number(made, info, CUDNN_ATTR_KNOB_INFO_MINIMUM_VALUE);
    int64_t high = descriptor_get_number(made, info, CUDNN_ATTR_KNOB_INFO_MAXIMUM_VALUE);
    int64_t stride = descriptor_get_number(made, info, CUDNN_ATTR_KNOB_INFO_STRIDE);

    descriptor_get(made, info, CUDNN_ATTR_KNOB_INFO_TYPE, CUDNN_TYPE_KNOB_TYPE, 1, &type);
    if (made->failed || stride < 1)
        return;
    struct knob knob = plan_knob(type, 0);
    if ((high - low) / stride < FEW_VALUES) {
        for (int64_t value = low; value <= high; value += stride)
            offer_value(source, *choice, knob.name, value);
        return;
    }
    int64_t now = MAX(choice_knob(choice, knob.name, low), low);
    for (int64_t step = stride; step <= 16 * stride; step *= 2) {
        if (now - step >= low)
            offer_value(source, *choice, knob.name, now - step);
        if (now + step <= high)
            offer_value(source, *choice, knob.name, now + step);
    }
}

static void neighbours(struct listing *listing, const struct choice *choice)
{
    struct error ignored;
    struct descriptors made = descriptors_for(listing->gpu, &ignored);
    struct source source = {listing, descriptor_of_graph(&made, listing->graph), &ignored, 0};
    descriptor engine = plan_engine(&made, source.graph, choice->algo_id);
    descriptor infos[MAX_KNOBS];
    int64_t count = descriptor_get_many(&made, engine, CUDNN_ATTR_ENGINE_KNOB_INFO,
                                        CUDNN_BACKEND_KNOB_INFO_DESCRIPTOR, MAX_KNOBS, infos);

    for (int64_t i = 0; i < count; i++)
        vary_knob(&source, &made, infos[i], choice);
    descriptors_free(&made);
}

static void name(const struct graph *graph, const struct choice *choice, struct text *text)
{
    (void)graph;
    text_add(text, "cudnn_engine_%" PRId64, choice->algo_id);
}

const struct family cudnn_family = {
    .backend = &cudnn_backend,
    .classes = CLASS_GRAPH | CLASS_CAPTURED,
    .quick_count = 10,
    .lists_by_speed = true,
    .list = list,
    .neighbours = neighbours,
    .name = name,
};

const struct family cudnn_matmul_family = {
    .backend = &cudnn_backend,
    .classes = CLASS_MATMUL,
    .compiles_on_demand = true,
    .list = list,
    .neighbours = neighbours,
    .name = name,
};
