#include "client/preload/cudnn/precompiled.h"

#include <string.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/gpu/families/depthwise/depthwise_launch.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/core/settings.h"
#include "client/preload/cudnn/layer_sizes.h"
#include "proto/result/short_list.h"
#include "proto/types/conv.h"

/* On a smaller input, our kernel can take some microseconds longer than one that is compiled for
 * it. */
#define LARGE_ELEMENTS (1 << 20)

#define MAX_LAYERS 64
#define SUGGESTIONS_READ 8

/* The layers of one kind differ in their sizes and channels alone. It is compared as bytes. */
struct layer_kind {
    int64_t device, operation, dtype, rows, columns, stride, channel_remainder;
};

/* A kind of layer whose first suggestion was compiled at some size. */
struct layer {
    struct layer_kind kind;
    struct choice placeholder;
};

/* These are under MUTEX_LAYERS. A new layer takes the place of the oldest. */
static struct layer layers[MAX_LAYERS];
static size_t layers_added;

static bool find_layer(struct layer *layer)
{
    bool is_found = false;

    mutexes_lock(MUTEX_LAYERS);
    for (size_t i = 0; i < MAX_LAYERS && i < layers_added && !is_found; i++) {
        is_found = memcmp(&layers[i].kind, &layer->kind, sizeof layer->kind) == 0;
        if (is_found)
            *layer = layers[i];
    }
    mutexes_unlock(MUTEX_LAYERS);
    return is_found;
}

static void add_layer(const struct layer *layer)
{
    mutexes_lock(MUTEX_LAYERS);
    layers[layers_added++ % MAX_LAYERS] = *layer;
    mutexes_unlock(MUTEX_LAYERS);
}

/* A placeholder must pass all of PyTorch's filters, and need little memory. Of those that do, the
 * engine with the lowest number is the oldest, and takes the most sizes. */
static bool pick_placeholder(struct descriptors *made, const descriptor *configs, int64_t count,
                             struct choice *placeholder)
{
    bool is_found = false;

    for (int64_t i = 0; i < count; i++) {
        struct choice choice;
        if (!plan_read_config(made, configs[i], &choice) ||
            (choice.notes & (NOTE_RUNTIME_COMPILED | NOTE_DOWN_CONVERT | NOTE_TENSOR_CORE)) ||
            (is_found && choice.algo_id >= placeholder->algo_id) ||
            (uint64_t)descriptor_get_number(made, configs[i], CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE) >
                SMALL_WORKSPACE_BYTES)
            continue;
        *placeholder = choice;
        is_found = true;
    }
    return is_found;
}

/* Finds a placeholder if cuDNN would compile the convolution, or if `is_needed`. To suggest a
 * compiled engine takes cuDNN over 5 ms, so it is asked no more about a kind of layer that has had
 * one. */
static bool find_placeholder(const struct shadow *heuristics, const struct lookup *lookup,
                             bool is_needed, struct layer *layer)
{
    struct descriptors made =
        host_library_descriptors(lookup->library, heuristics->profile.address);
    descriptor configs[SUGGESTIONS_READ];
    struct choice first;

    if (find_layer(layer))
        return true;
    int64_t count =
        plan_suggest(&made, heuristics->graph.address, heuristics->mode, SUGGESTIONS_READ, configs);
    bool compiles = count > 0 && plan_read_engine(&made, configs[0], &first) &&
                    (first.notes & NOTE_RUNTIME_COMPILED);
    bool is_found =
        (compiles || is_needed) && pick_placeholder(&made, configs, count, &layer->placeholder);
    descriptors_free(&made);
    if (is_found && compiles)
        add_layer(layer);
    return is_found;
}

bool precompiled_is_ordinary(const struct graph *graph)
{
    for (int i = CONV_X; i <= CONV_Y; i++)
        if (tensor_has_gaps(&graph->tensors[i]) ||
            tensor_span_bytes(&graph->tensors[i]) > INT32_MAX)
            return false;
    return true;
}

/* A job with one size would feel a slower kernel in every step, and compiles only once. */
static bool is_worth_replacing(const struct lookup *lookup, const struct graph *graph)
{
    return layer_sizes_add(lookup->key.canonical) != LAYER_FIRST_SIZE ||
           tensor_elements(&graph->tensors[CONV_X]) >= LARGE_ELEMENTS;
}

static bool make_untuned(const struct lookup *lookup, const struct graph *graph,
                         const struct bans *bans, struct listed_replacement *replacement)
{
    struct depthwise_launch launch;
    struct error ignored;

    *replacement = (struct listed_replacement){.family_version = depthwise_family.version};
    snprintf(replacement->family, sizeof replacement->family, "%s", depthwise_family.name);
    snprintf(replacement->algo, sizeof replacement->algo, "%s", depthwise_family.name);
    if (!precompiled_is_ordinary(graph) ||
        !depthwise_launch_of(graph, &(struct choice){0}, &launch, &ignored))
        return false;
    replacement->choice =
        depthwise_launch_choice(&launch, USUAL_BLOCKS_PER_SM * (int64_t)lookup->device.sm_count);
    if (!depthwise_launch_of(graph, &replacement->choice, &launch, &ignored))
        return false;
    replacement->choice.workspace_bytes = launch.workspace_bytes;
    /* A ban of other knobs is reason enough to distrust the kernel here. */
    for (size_t i = 0; i < bans->count; i++)
        if (strcmp(bans->items[i]->family, depthwise_family.name) == 0)
            return false;
    return true;
}

/* Says whether the program gets the library's choice only because nothing was tuned when its run
 * first asked. A lock file has recorded that choice for later runs. */
static bool is_untuned(const struct lookup *lookup, const struct decision *decision)
{
    return decision->action == DECISION_STEP_ASIDE &&
           (decision->is_miss || decision->candidates.count > 0) &&
           !lookup->framework.deterministic && !settings_get()->has_lock_file;
}

static bool has_unused_plan(const struct decision *decision)
{
    const struct listed_candidate *best = decision->candidates.items;

    return decision->action == DECISION_SERVE && (best->choice.notes & NOTE_RUNTIME_COMPILED) &&
           best->replacement && strcmp(best->replacement->family, depthwise_family.name) == 0;
}

static void offer(const struct shadow *heuristics, const struct lookup *lookup,
                  const struct graph *graph, struct decision *decision)
{
    bool is_tuned = decision->action == DECISION_SERVE;
    struct listed_replacement replacement;
    struct depthwise shape;

    if (!depthwise_of(graph, &shape))
        return;
    if (is_tuned)
        replacement = *decision->candidates.items->replacement;
    else if (!is_worth_replacing(lookup, graph) ||
             !make_untuned(lookup, graph, &decision->bans, &replacement))
        return;
    const struct tensor *x = &graph->tensors[CONV_X];
    struct layer layer = {.kind = {lookup->device.handle, lookup->key.type->kind, x->dtype,
                                   shape.rows.taps, shape.columns.taps, shape.stride,
                                   x->dims[1] % 8}};
    if (!find_placeholder(heuristics, lookup, is_tuned, &layer) ||
        bans_find(&decision->bans, lookup->family, &layer.placeholder))
        return;
    struct listed_candidate placeholder = {layer.placeholder,
                                           is_tuned ? decision->candidates.items->time_us : 0,
                                           .replacement = &replacement, .is_placeholder = true};
    if (!is_tuned)
        candidate_list_free(&decision->candidates);
    if (candidate_list_prepend(&decision->candidates, &placeholder) && !is_tuned) {
        decision->action = DECISION_SERVE;
        decision->stock.heuristics_ms = 0;
        decision->stock.building_ms = USUAL_COMPILE_MS;
    }
}

/* Another program may store its plan, or add it to a CUDA graph itself, and would then run the
 * placeholder. One that searches builds the compiled plans in any case. */
void precompiled_offer(const struct shadow *heuristics, const struct lookup *lookup,
                       struct decision *decision)
{
    if (!lookup->framework.is_torch || lookup->framework.searches || !*lookup->device.uuid ||
        !(lookup->replacing.libraries & depthwise_family.library) ||
        !(is_untuned(lookup, decision) || has_unused_plan(decision)))
        return;
    struct problem *problem = malloc(sizeof *problem);
    if (problem && problem_parse(lookup->key.canonical, problem, &(struct error){0}) &&
        depthwise_family.supports(problem))
        offer(heuristics, lookup, &problem->graph, decision);
    free(problem);
}
