#include "client/preload/cudnn/heuristics_result.h"

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"
#include "client/preload/cudnn/library_list.h"
#include "client/preload/cudnn/precompiled.h"
#include "client/preload/cudnn/prefetch.h"
#include "client/preload/cudnn/suggestions.h"
#include "client/preload/replace/replacement.h"
#include "proto/base/clock.h"
#include "proto/problem/capture.h"
#include "proto/result/short_list.h"

#define REPEATS 10 /* PyTorch's cudnn.benchmark_limit */

struct heuristics_result *heuristics_result_hold(struct heuristics_result *result)
{
    if (result)
        result->holders++;
    return result;
}

void heuristics_result_release(struct heuristics_result *result)
{
    if (!result || --result->holders > 0)
        return;
    for (size_t i = 0; i < result->decision.candidates.count; i++) {
        if (result->shared_plans[i])
            result->made.vendor->cudnnBackendDestroyDescriptor(result->shared_plans[i]);
        replacement_free(result->replacements[i]);
    }
    descriptors_free(&result->made);
    decision_free(&result->decision);
    key_free(&result->lookup.key);
    free(result);
}

bool heuristics_result_answers(const struct shadow *shadow)
{
    return shadow->result && shadow->type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR &&
           shadow->mode != CUDNN_HEUR_MODE_FALLBACK;
}

/* Says whether verification has found something that cuDNN's notes do not show. A framework filters
 * by those notes, so it could not turn such a candidate down. */
static bool hides_a_note(uint32_t ours, uint32_t cudnns)
{
    return ((ours & NOTE_NONDETERMINISTIC) && !(cudnns & NOTE_NONDETERMINISTIC)) ||
           ((ours & NOTE_TF32) && !(cudnns & NOTE_TENSOR_CORE));
}

/* Says whether no earlier candidate serves this one's numerical class. */
static bool is_first_of_class(const struct candidate_list *candidates, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (!candidates->items[i].is_placeholder &&
            !(candidates->items[i].choice.notes & ~candidates->items[index].choice.notes &
              SHORT_LIST_NOTES))
            return false;
    return true;
}

/* A program gets to a later candidate of a class only when it is short of memory. So each class
 * asks for a replacement's workspace once, and then goes on as it would without. */
static void keep_smaller_workspaces(struct candidate_list *candidates)
{
    for (size_t i = 0; i < candidates->count; i++) {
        const struct listed_candidate *candidate = &candidates->items[i];
        if (candidate->replacement && !candidate->is_placeholder &&
            candidate->replacement->choice.workspace_bytes > candidate->choice.workspace_bytes &&
            !(is_first_of_class(candidates, i) && candidate_list_repeat_plain(candidates, i)))
            candidate_list_drop_replacement(&candidates->items[i]);
    }
}

/* Removes the candidates that hide a note or that cuDNN refuses. Each is configured here first,
 * since a refusal would ruin the program's descriptor. */
static void keep_usable(struct heuristics_result *result, struct candidate_list *candidates,
                        descriptor graph)
{
    struct descriptors *made = &result->made;
    uint32_t of_graph = result->lookup.key.is_nondeterministic ? NOTE_NONDETERMINISTIC : 0;
    size_t left = 0;

    for (size_t i = 0; i < candidates->count; i++) {
        struct listed_candidate *candidate = &candidates->items[i];
        descriptor engine = plan_engine(made, graph, candidate->choice.algo_id);
        plan_config(made, engine, &candidate->choice);
        if (!hides_a_note(candidate->choice.notes, plan_notes(made, engine) | of_graph) &&
            !made->failed) {
            result->engines[left] = engine;
            candidates->items[left++] = *candidate;
        } else {
            candidate_list_free_item(candidate);
        }
        made->failed = false;
    }
    candidates->count = left;
}

/* Takes the decision, unless it returns NULL because none of its candidates can be served. */
static struct heuristics_result *new_result(const struct lookup *lookup, struct decision *decision,
                                            const struct shadow *graph, struct shadow_ref profile)
{
    struct heuristics_result *result = calloc(1, sizeof *result);

    if (!result)
        return NULL;
    result->made = (struct descriptors){&lookup->library->vendor, .profile = profile.address,
                                        .error = &result->error};
    result->holders = 1;
    result->lookup = *lookup;
    result->repeats_winners = lookup->framework.searches || framework_has_searched();
    result->handle = graph->handle;
    result->profile = profile;
    error_set(&result->error, STATUS_UNSUPPORTED,
              "cuDNN's notes do not show what the candidates do");
    keep_smaller_workspaces(&decision->candidates);
    keep_usable(result, &decision->candidates, graph->self.address);
    if (key_copy(&lookup->key, &result->lookup.key) && decision->candidates.count > 0) {
        result->decision = *decision;
        *decision = (struct decision){.action = DECISION_SERVE};
        return result;
    }
    trace_step_aside(key_line(&lookup->key), REASON_UNUSABLE, result->error.message);
    heuristics_result_release(result);
    return NULL;
}

/* Returns the problem's line, which the caller frees, or NULL if the query cannot be captured. */
static char *line_for(const struct shadow *heuristics, const struct shadow *graph,
                      struct error *error)
{
    if (heuristics->has_other_settings || !graph ||
        (heuristics->profile.address && !shadow_resolve(heuristics->profile))) {
        error_set(error, STATUS_UNSUPPORTED,
                  "the query has a setting, such as an SM count, that no problem has");
        return NULL;
    }
    return capture_graph(graph->node, error);
}

/* A search that compiles nothing takes a few milliseconds, and tuning takes ten times that. */
static bool is_search_slow(const struct lookup *lookup, void *context)
{
    const struct shadow *heuristics = context;

    return suggestions_need_compiling(lookup, heuristics->graph.address,
                                      heuristics->profile.address);
}

/* Replaces the decision's candidates with cuDNN's own suggestions. One that was among them before
 * keeps its stored plan. */
static void list_from_library(const struct shadow *heuristics, const struct lookup *lookup,
                              struct decision *decision)
{
    struct descriptors made =
        host_library_descriptors(lookup->library, heuristics->profile.address);
    descriptor configs[MAX_SUGGESTIONS];
    int64_t count =
        plan_suggest(&made, heuristics->graph.address, heuristics->mode, MAX_SUGGESTIONS, configs);
    struct candidate_list own;

    suggestions_read(lookup, &decision->bans, configs, count, &own);
    descriptors_free(&made);
    for (size_t i = 0; i < own.count; i++) {
        struct listed_candidate *stored =
            candidate_list_find(&decision->candidates, &own.items[i].choice);
        if (stored) {
            own.items[i].plan = stored->plan;
            stored->plan = (ProtobufCBinaryData){0};
        }
    }
    candidate_list_free(&decision->candidates);
    decision->candidates = own;
}

/* A program that searches would end with another kernel in each run. So if it has asked for
 * determinism, it gets only the library's first choices, even where the cache does not serve it. */
static bool wants_one_choice(const struct lookup *lookup)
{
    return lookup->framework.is_torch && lookup->framework.deterministic &&
           lookup->framework.searches && !lookup->key.is_opaque && !lookup->key.is_attention;
}

/* Returns NULL if the query is left to cuDNN. */
static struct heuristics_result *make_result(const struct shadow *heuristics,
                                             const struct shadow *graph,
                                             const struct lookup *lookup, struct decision *decision)
{
    bool is_librarys = decision->action == DECISION_STEP_ASIDE;
    double started_us = clock_us();

    if (is_librarys && !wants_one_choice(lookup))
        return NULL;
    if (is_librarys)
        list_from_library(heuristics, lookup, decision);
    double listed_us = clock_us();
    double stock_us = decision_stock_us(decision, lookup);
    struct heuristics_result *result = new_result(lookup, decision, graph, heuristics->profile);
    if (!result)
        return NULL;
    result->heuristics_us = is_librarys && result->decision.is_miss ? listed_us - started_us : 0;
    result->counts_gain = stock_us > 0;
    if (result->counts_gain)
        trace_gain(lookup, stock_us - (clock_us() - started_us));
    return result;
}

static void attach_result(struct shadow *heuristics, struct shadow *graph,
                          struct heuristics_result *result)
{
    struct heuristics_result *none = NULL;

    heuristics->result = result;
    if (atomic_compare_exchange_strong(&graph->result, &none, result))
        heuristics_result_hold(result);
    if (result->decision.candidates.items[0].choice.notes & NOTE_RUNTIME_COMPILED)
        prefetch_expect_gradients(&result->lookup, heuristics->profile.address,
                                  result->repeats_winners);
}

static void attach_library_list(struct shadow *heuristics, struct shadow *graph,
                                struct lookup *lookup, struct decision *decision)
{
    struct library_list *list =
        library_list_new(lookup, decision, graph->handle, heuristics->profile);
    struct library_list *none = NULL;

    library_list_release(heuristics->list);
    heuristics->list = list;
    if (list && atomic_compare_exchange_strong(&graph->list, &none, list))
        library_list_hold(list);
}

static struct lookup new_lookup(const void *caller)
{
    struct lookup lookup = {.library = host_library_cudnn(),
                            .family = cudnn_family.name,
                            .constraints = PRETUNE__CONSTRAINTS__INIT,
                            .replacing = PRETUNE__CONSTRAINTS__INIT,
                            .framework = framework_read(caller)};

    lookup.constraints.libraries = PRETUNE__LIBRARY__CUDNN;
    /* The program's own errata could not be applied to the engine inside a rewrite. */
    if (!settings_get()->has_errata)
        lookup.replacing.libraries = PRETUNE__LIBRARY__CUDNN | PRETUNE__LIBRARY__BUILTIN;
    return lookup;
}

enum decision_action heuristics_result_make(struct shadow *heuristics, struct shadow *graph,
                                            const void *caller)
{
    struct lookup lookup = new_lookup(caller);
    struct decision decision;
    struct error error;

    if (!lookup.library)
        return DECISION_STEP_ASIDE;
    char *line = line_for(heuristics, graph, &error);
    if (!line) {
        trace_step_aside(NULL, REASON_NOT_CAPTURED, error.message);
        return DECISION_STEP_ASIDE;
    }
    decision_make(&lookup, line, heuristics->profile.address,
                  &(struct search_test){is_search_slow, heuristics}, &decision);
    bool fails = decision.action == DECISION_FAIL;
    /* If the lookup has no GPU, the problem is disabled or no daemon was asked about it. */
    bool was_asked = *lookup.device.name && !fails;
    if (was_asked)
        precompiled_offer(heuristics, &lookup, &decision);
    struct heuristics_result *result =
        was_asked ? make_result(heuristics, graph, &lookup, &decision) : NULL;
    if (result)
        attach_result(heuristics, graph, result);
    else if (was_asked)
        attach_library_list(heuristics, graph, &lookup, &decision);
    decision_free(&decision);
    key_free(&lookup.key);
    free(line);
    return result ? DECISION_SERVE : fails ? DECISION_FAIL : DECISION_STEP_ASIDE;
}

struct bans heuristics_result_find_bans(const struct shadow *heuristics, const struct shadow *graph,
                                        const void *caller, struct lookup *lookup)
{
    struct error ignored;

    *lookup = new_lookup(caller);
    char *line = lookup->library ? line_for(heuristics, graph, &ignored) : NULL;
    struct bans bans =
        line ? decision_find_bans(lookup, line, heuristics->profile.address) : (struct bans){0};
    free(line);
    return bans;
}

void heuristics_result_mark(struct heuristics_result *result, int position, descriptor config)
{
    struct shadow *shadow = shadow_add(config, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);

    if (shadow) {
        shadow->result = heuristics_result_hold(result);
        shadow->position = position;
    }
}

/* A program that searches gets a candidate many times if no earlier one serves its class. */
static int times_listed(const struct heuristics_result *result, size_t index)
{
    return result->repeats_winners && is_first_of_class(&result->decision.candidates, index)
               ? REPEATS
               : 1;
}

int64_t heuristics_result_fetch(struct heuristics_result *result, int64_t capacity,
                                descriptor *configs)
{
    int64_t given = 0;

    for (size_t i = 0; i < result->decision.candidates.count; i++) {
        for (int left = times_listed(result, i); left > 0 && !(configs && given == capacity);
             left--, given++) {
            if (!configs)
                continue;
            result->made.failed = false;
            plan_fill_config(&result->made, configs[given], result->engines[i],
                             &result->decision.candidates.items[i].choice);
            if (result->made.failed)
                return -1;
            heuristics_result_mark(result, (int)i, configs[given]);
        }
    }
    return given;
}
