#include "client/preload/cudnn/heuristics.h"

#include <sys/param.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/core/trace.h"
#include "client/preload/cudnn/heuristics_result.h"
#include "client/preload/cudnn/library_list.h"
#include "client/preload/cudnn/unbanned.h"
#include "proto/base/clock.h"
#include "proto/result/candidate.h"
#include "proto/types/conv.h"

#define USUAL_CONFIG_US 70 /* that cuDNN takes to fill each config of a list */

/* PyTorch may have been given less than cuDNN's whole list. */
static atomic_bool has_shortened;
/* A program that has needed the whole list once, as with TF32 off, will need it again. */
static atomic_bool has_needed_more;

static bool takes_first_that_runs(const struct lookup *lookup)
{
    return lookup->framework.is_torch && !lookup->framework.searches && lookup->key.type &&
           lookup->key.type->syntax == &conv_syntax;
}

/* Fetches the first config into the heuristics' `owned_config`. Returns how many follow it, or 0 if
 * the whole list is needed. The whole list is also worth its time where there is a compiled plan to
 * store or load. */
static int64_t count_others(struct shadow *heuristics, const struct lookup *lookup)
{
    uint32_t unwanted = NOTE_RUNTIME_COMPILED | NOTE_DOWN_CONVERT |
                        (lookup->framework.deterministic ? NOTE_NONDETERMINISTIC : 0);
    struct descriptors made = host_library_descriptors(lookup->library, NULL);
    descriptor address = heuristics->self.address;
    descriptor *config = &heuristics->owned_config;
    struct choice first;
    int64_t count = descriptor_get(&made, address, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                   CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    bool will_do =
        count > 1 && !*config &&
        !REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, config) &&
        descriptor_get(&made, address, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                       1, config) == 1 &&
        plan_read_engine(&made, *config, &first) && !(first.notes & unwanted);

    descriptors_free(&made);
    return will_do ? count - 1 : 0;
}

/* Sets the heuristics' `left_out` if the first of cuDNN's configs will do for the program. */
static void consider_first_only(struct shadow *heuristics, const struct lookup *lookup)
{
    if (heuristics->mode != CUDNN_HEUR_MODE_INSTANT || !takes_first_that_runs(lookup))
        return;
    has_shortened = true;
    if (!heuristics->list || heuristics->unbanned || has_needed_more)
        return;
    double started_us = clock_us();
    heuristics->left_out = count_others(heuristics, lookup);
    heuristics->list->heuristics_us += clock_us() - started_us;
}

/* Says whether a fallback query on a new graph is to get cuDNN's whole list first. */
static bool needs_whole_list(const struct lookup *lookup)
{
    if (!has_shortened || !takes_first_that_runs(lookup))
        return false;
    has_needed_more = true;
    return true;
}

static bool adds_library_list(const struct heuristics_result *result)
{
    return !result->lookup.framework.is_torch;
}

/* Accounts for time in cuDNN's heuristics. For a library list it is part of the cost without
 * pretune. After a result's candidates it comes off the gain. */
static void count_library_time(const struct shadow *heuristics, double spent_us)
{
    if (heuristics->list)
        heuristics->list->heuristics_us += spent_us;
    else if (heuristics_result_answers(heuristics) && heuristics->result->counts_gain)
        trace_gain(&heuristics->result->lookup, -spent_us);
}

static cudnnStatus_t finalize_in_library(const struct shadow *heuristics)
{
    double started_us = clock_us();
    cudnnStatus_t status = REAL(cudnnBackendFinalize)(heuristics->self.address);

    count_library_time(heuristics, clock_us() - started_us);
    return status;
}

/* Returns the query's status. `ban` is one of those that have left the program nothing, or NULL. */
static cudnnStatus_t status_after(const Pretune__Candidate *ban, const struct lookup *lookup)
{
    if (!ban)
        return CUDNN_STATUS_SUCCESS;
    trace_all_banned(key_line(&lookup->key), ban);
    return CUDNN_STATUS_NOT_SUPPORTED;
}

static cudnnStatus_t finalize_served(struct shadow *heuristics)
{
    const struct heuristics_result *result = heuristics->result;

    if (adds_library_list(result) && finalize_in_library(heuristics) == CUDNN_STATUS_SUCCESS)
        unbanned_filter(heuristics, &result->lookup, &result->decision.bans);
    consider_first_only(heuristics, &result->lookup);
    return CUDNN_STATUS_SUCCESS;
}

/* Finalizes a query in any mode but the fallback one. */
static cudnnStatus_t finalize_first(struct shadow *heuristics, struct shadow *graph,
                                    const void *caller)
{
    enum decision_action action = heuristics_result_make(heuristics, graph, caller);
    const struct library_list *list = heuristics->list;

    if (action == DECISION_FAIL)
        return CUDNN_STATUS_INTERNAL_ERROR;
    if (action == DECISION_SERVE)
        return finalize_served(heuristics);
    cudnnStatus_t status = finalize_in_library(heuristics);
    if (status != CUDNN_STATUS_SUCCESS || !list)
        return status;
    const Pretune__Candidate *ban =
        unbanned_filter(heuristics, &list->lookup, &list->decision.bans);
    consider_first_only(heuristics, &list->lookup);
    return status_after(ban, &list->lookup);
}

/* PyTorch asks with a new graph when nothing of the first list would do. */
static cudnnStatus_t filter_fallback_of_new_graph(struct shadow *heuristics,
                                                  const struct shadow *graph, const void *caller)
{
    struct lookup lookup;
    struct bans bans = heuristics_result_find_bans(heuristics, graph, caller, &lookup);
    cudnnStatus_t status =
        status_after(needs_whole_list(&lookup) ? unbanned_join_lists(heuristics, &lookup, &bans)
                                               : unbanned_filter(heuristics, &lookup, &bans),
                     &lookup);

    bans_free(&bans);
    key_free(&lookup.key);
    return status;
}

static cudnnStatus_t finalize_fallback(struct shadow *heuristics, struct shadow *graph,
                                       const void *caller)
{
    cudnnStatus_t status = REAL(cudnnBackendFinalize)(heuristics->self.address);

    if (status != CUDNN_STATUS_SUCCESS || !graph)
        return status;
    struct heuristics_result *result = graph->result;
    struct library_list *list = graph->list;
    if (!result && !list)
        return filter_fallback_of_new_graph(heuristics, graph, caller);
    /* A list that the preload makes anew would lack the setting. */
    if (heuristics->has_other_settings) {
        trace_step_aside(NULL, REASON_NOT_CAPTURED,
                         "the fallback query has a setting that the first query lacked");
        return status;
    }
    /* A fallback list that is asked for after a plan was built is needed because that plan would
     * not do, so its configs are not tied to the result, which might decline them. */
    if (result && !result->has_built)
        heuristics->result = heuristics_result_hold(result);
    else
        heuristics->list = library_list_hold(list);
    unbanned_filter(heuristics, result ? &result->lookup : &list->lookup,
                    result ? &result->decision.bans : &list->decision.bans);
    return status;
}

cudnnStatus_t heuristics_finalize(struct shadow *heuristics, const void *caller)
{
    struct shadow *graph = shadow_resolve(heuristics->graph);

    framework_note_graph();
    return heuristics->mode == CUDNN_HEUR_MODE_FALLBACK
               ? finalize_fallback(heuristics, graph, caller)
               : finalize_first(heuristics, graph, caller);
}

/* Makes the program's config an alias of the first, which cuDNN would take as long to fill again.
 * Returns false if the heuristics do not hold that one. */
static bool give_first_config(struct shadow *heuristics, descriptor config)
{
    struct shadow *alias = heuristics->left_out && heuristics->owned_config && config
                               ? shadow_add(config, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
                               : NULL;
    double avoided_us = USUAL_CONFIG_US * (double)heuristics->left_out;

    if (!alias)
        return false;
    alias->alias_of = alias->owned_config = heuristics->owned_config;
    heuristics->owned_config = NULL;
    count_library_time(heuristics, avoided_us);
    trace_gain(&heuristics->list->lookup, avoided_us);
    library_list_note_configs(heuristics, &alias->alias_of, 1);
    return true;
}

/* Fetches cuDNN's own configs. */
static cudnnStatus_t fetch_from_library(struct shadow *heuristics, int64_t capacity, int64_t *count,
                                        descriptor *configs)
{
    if (count && configs && capacity > 0 && give_first_config(heuristics, configs[0])) {
        *count = 1;
        return CUDNN_STATUS_SUCCESS;
    }
    double started_us = clock_us();
    int64_t most = heuristics->left_out ? 1 : INT64_MAX;
    cudnnStatus_t status = unbanned_fetch(heuristics, MIN(capacity, most), count, configs);

    count_library_time(heuristics, clock_us() - started_us);
    if (status != CUDNN_STATUS_SUCCESS || !count)
        return status;
    *count = MIN(*count, most);
    int64_t filled = configs ? MIN(*count, capacity) : 0;
    if (filled > 0 && heuristics->list)
        library_list_note_configs(heuristics, configs, filled);
    for (int64_t i = 0; heuristics->result && i < filled; i++)
        heuristics_result_mark(heuristics->result, LIBRARY_CONFIG, configs[i]);
    return status;
}

cudnnStatus_t heuristics_fetch(struct shadow *heuristics, int64_t capacity, int64_t *count,
                               descriptor *configs)
{
    if (!heuristics_result_answers(heuristics))
        return fetch_from_library(heuristics, capacity, count, configs);

    bool fills = configs && capacity > 0;
    int64_t ours = heuristics_result_fetch(heuristics->result, capacity, fills ? configs : NULL);
    int64_t others = 0;
    if (ours < 0)
        return CUDNN_STATUS_BAD_PARAM;
    if (adds_library_list(heuristics->result) && !(fills && ours == capacity) &&
        fetch_from_library(heuristics, fills ? capacity - ours : 0, &others,
                           fills ? configs + ours : NULL) != CUDNN_STATUS_SUCCESS)
        others = 0;
    if (count)
        *count = ours + (fills ? MIN(others, capacity - ours) : others);
    return CUDNN_STATUS_SUCCESS;
}
