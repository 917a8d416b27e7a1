#include "client/preload/cudnn/heuristics.h"

#include <sys/param.h>

#include "client/preload/core/trace.h"
#include "client/preload/cudnn/first_only.h"
#include "client/preload/cudnn/heuristics_result.h"
#include "client/preload/cudnn/library_list.h"
#include "client/preload/cudnn/unbanned.h"
#include "proto/base/clock.h"

static bool adds_library_list(const struct offer *offer)
{
    return !offer->question.framework.is_torch;
}

/* What cuDNN's own list takes, it would take without pretune too. */
static void count_library_time(const struct shadow *heuristics, double spent_us)
{
    if (heuristics->list)
        heuristics->list->heuristics_us += spent_us;
    else if (offer_answers(heuristics) && heuristics->offer->counts_gain)
        trace_gain(&heuristics->offer->question, -spent_us);
}

static cudnnStatus_t finalize_in_library(const struct shadow *heuristics)
{
    double started_us = clock_us();
    cudnnStatus_t status = REAL(cudnnBackendFinalize)(heuristics->self.address);

    count_library_time(heuristics, clock_us() - started_us);
    return status;
}

/* `ban` is what has left the program nothing, or NULL. */
static cudnnStatus_t status_after(const Pretune__Candidate *ban, const struct question *question)
{
    if (!ban)
        return CUDNN_STATUS_SUCCESS;
    trace_all_banned(key_line(&question->key), ban);
    return CUDNN_STATUS_NOT_SUPPORTED;
}

static cudnnStatus_t finalize_offered(struct shadow *heuristics)
{
    const struct offer *offer = heuristics->offer;

    if (adds_library_list(offer) && finalize_in_library(heuristics) == CUDNN_STATUS_SUCCESS)
        unbanned_filter(heuristics, &offer->question, &offer->decision.bans);
    first_only_consider(heuristics, &offer->question);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t finalize_first(struct shadow *heuristics, struct shadow *graph,
                                    const void *caller)
{
    enum verdict verdict = offer_make(heuristics, graph, caller);
    const struct library_list *list = heuristics->list;

    if (verdict == VERDICT_FAIL)
        return CUDNN_STATUS_INTERNAL_ERROR;
    if (verdict == VERDICT_SERVE)
        return finalize_offered(heuristics);
    cudnnStatus_t status = finalize_in_library(heuristics);
    if (status != CUDNN_STATUS_SUCCESS || !list)
        return status;
    const Pretune__Candidate *ban =
        unbanned_filter(heuristics, &list->question, &list->decision.bans);
    first_only_consider(heuristics, &list->question);
    return status_after(ban, &list->question);
}

/* PyTorch asks with a new graph when nothing of the first list would do. */
static cudnnStatus_t filter_last_resort(struct shadow *heuristics, const struct shadow *graph,
                                        const void *caller)
{
    struct question question;
    struct bans bans = offer_ask_for_bans(heuristics, graph, caller, &question);
    cudnnStatus_t status = status_after(first_only_did_not_do(&question)
                                            ? unbanned_join_lists(heuristics, &question, &bans)
                                            : unbanned_filter(heuristics, &question, &bans),
                                        &question);

    bans_free(&bans);
    key_free(&question.key);
    return status;
}

static cudnnStatus_t finalize_fallback(struct shadow *heuristics, struct shadow *graph,
                                       const void *caller)
{
    cudnnStatus_t status = REAL(cudnnBackendFinalize)(heuristics->self.address);

    if (status != CUDNN_STATUS_SUCCESS || !graph)
        return status;
    struct offer *offer = graph->offer;
    struct library_list *list = graph->list;
    if (!offer && !list)
        return filter_last_resort(heuristics, graph, caller);
    /* One that is asked for after a plan was built is there because that plan would not do. */
    if (offer && !offer->has_built)
        heuristics->offer = offer_hold(offer);
    else
        heuristics->list = library_list_hold(list);
    unbanned_filter(heuristics, offer ? &offer->question : &list->question,
                    offer ? &offer->decision.bans : &list->decision.bans);
    return status;
}

cudnnStatus_t heuristics_finalize(struct shadow *heuristics, const void *caller)
{
    struct shadow *graph = shadow_follow(heuristics->graph);

    return heuristics->mode == CUDNN_HEUR_MODE_FALLBACK
               ? finalize_fallback(heuristics, graph, caller)
               : finalize_first(heuristics, graph, caller);
}

/* Each config that is left out would have taken about as long as the first. */
static cudnnStatus_t fetch_from_library(const struct shadow *heuristics, int64_t capacity,
                                        int64_t *count, descriptor *configs)
{
    double started_us = clock_us();
    int64_t most = heuristics->left_out ? 1 : INT64_MAX;
    cudnnStatus_t status = unbanned_fetch(heuristics, MIN(capacity, most), count, configs);
    double spent_us = clock_us() - started_us;

    count_library_time(heuristics, spent_us);
    if (status != CUDNN_STATUS_SUCCESS || !count)
        return status;
    *count = MIN(*count, most);
    int64_t filled = configs ? MIN(*count, capacity) : 0;
    if (filled > 0 && heuristics->left_out) {
        double avoided_us = spent_us * (double)(heuristics->left_out - 1);
        count_library_time(heuristics, avoided_us);
        trace_gain(&heuristics->list->question, avoided_us);
    }
    if (filled > 0 && heuristics->list)
        library_list_take_configs(heuristics, configs, filled);
    for (int64_t i = 0; heuristics->offer && i < filled; i++)
        offer_mark(heuristics->offer, LIBRARY_PICK, configs[i]);
    return status;
}

cudnnStatus_t heuristics_fetch(const struct shadow *heuristics, int64_t capacity, int64_t *count,
                               descriptor *configs)
{
    if (!offer_answers(heuristics))
        return fetch_from_library(heuristics, capacity, count, configs);

    bool fills = configs && capacity > 0;
    int64_t ours = offer_fetch(heuristics->offer, capacity, fills ? configs : NULL);
    int64_t others = 0;
    if (ours < 0)
        return CUDNN_STATUS_BAD_PARAM;
    if (adds_library_list(heuristics->offer) && !(fills && ours == capacity) &&
        fetch_from_library(heuristics, fills ? capacity - ours : 0, &others,
                           fills ? configs + ours : NULL) != CUDNN_STATUS_SUCCESS)
        others = 0;
    if (count)
        *count = ours + (fills ? MIN(others, capacity - ours) : others);
    return CUDNN_STATUS_SUCCESS;
}
