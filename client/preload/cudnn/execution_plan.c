/* The program's execution plans: loaded from the cache or taken from a thread of ours where they
 * can be, and otherwise built. What had to be compiled goes to the daemon. */
#include <stdlib.h>
#include <string.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/core/call_counts.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/threads.h"
#include "client/preload/core/trace.h"
#include "client/preload/cudnn/heuristics_result.h"
#include "client/preload/cudnn/library_list.h"
#include "client/preload/cudnn/prefetch.h"
#include "client/preload/cudnn/suggestions.h"
#include "proto/base/clock.h"
#include "proto/result/candidate.h"
#include "proto/result/short_list.h"

/* Asking cuDNN whether a plan was compiled costs as much as building one that was not. Compiling
 * takes tens of milliseconds even from NVIDIA's JIT cache. */
#define LEAST_COMPILE_US 2000

/* One plan on its way to the program. */
struct making {
    struct shadow *plan;
    const struct question *question;
    cudnnHandle_t handle; /* the graph's */
    struct link profile;  /* the heuristics' */
    struct pick pick;     /* a copy, whose plan is the stored one and only borrowed */

    bool was_compiled;
    ProtobufCBinaryData compiled; /* the caller frees it */
    double building_us; /* what that or any other build takes with no thread of ours at work */
};

static bool is_compiled(const struct pick *pick)
{
    return pick->choice.notes & NOTE_RUNTIME_COMPILED;
}

/* A descriptor that has refused a plan is of no more use, so the plan is loaded into another, and
 * the program's stays ready to be built. NULL if that is what is left to do. */
static descriptor load(const struct making *making)
{
    const struct shadow *plan = making->plan;
    descriptor profile = shadow_address(plan->profile.address ? plan->profile : making->profile);
    struct error error;
    struct descriptors made = {&making->question->library->vendor, plan->handle, .error = &error};

    if (profile && !made.handle)
        made.profile = profile;
    else if (!made.handle)
        made.handle = making->handle;
    /* cuDNN would crash. */
    if (!made.handle && !made.profile)
        made.failed =
            !fail(&error, STATUS_UNSUPPORTED, "the program gave cuDNN no handle to load it with");
    descriptor loaded = plan_load(&made, making->pick.plan);
    if (made.failed)
        trace_step_aside(key_line(&making->question->key), REASON_PLAN_REFUSED, error.message);
    return descriptors_keep(&made, made.failed ? NULL : loaded);
}

/* NULL if the program has to build the plan. */
static descriptor find_stand_in(struct making *making)
{
    const char *line = key_line(&making->question->key);
    const struct pick *pick = &making->pick;
    struct early_plan early = {0};

    if (making->plan->has_other_settings)
        return NULL;
    if (is_compiled(pick))
        early = prefetch_take(making->question, &pick->choice);
    if (early.compiled.len > 0) {
        making->compiled = early.compiled;
        making->was_compiled = true;
        making->building_us = early.building_us;
        trace_plan_compiled(line, pick->choice.algo_id, true);
        return early.plan;
    }
    descriptor loaded = early.plan || pick->plan.len == 0 ? early.plan : load(making);
    if (loaded)
        trace_plan_loaded(line, pick->choice.algo_id, early.plan);
    return loaded;
}

static cudnnStatus_t build(struct making *making, bool saves)
{
    descriptor address = making->plan->self.address;
    const struct pick *pick = &making->pick;
    bool shares_compiler = is_compiled(pick) && threads_are_busy();
    double (*clock)(void) = shares_compiler ? clock_thread_us : clock_us;
    double started_us = clock();
    cudnnStatus_t status = REAL(cudnnBackendFinalize)(address);
    struct error ignored;
    struct descriptors made = {&making->question->library->vendor, .error = &ignored};

    making->building_us = clock() - started_us;
    if (status != CUDNN_STATUS_SUCCESS || !is_compiled(pick))
        return status;
    making->was_compiled = true;
    trace_plan_compiled(key_line(&making->question->key), pick->choice.algo_id, false);
    if (saves && !making->plan->has_other_settings)
        making->compiled = plan_save(&made, address);
    return status;
}

/* An engine that compiles can tell its workspace only afterwards. */
static void read_workspace(struct making *making)
{
    const struct shadow *plan = making->plan;
    struct error ignored;
    struct descriptors made = {&making->question->library->vendor, .error = &ignored};

    making->pick.choice.workspace_bytes =
        (uint64_t)descriptor_get_number(&made, plan->stand_in ? plan->stand_in : plan->self.address,
                                        CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
}

/* ---- From an offer ---- */

/* A program may build the repeats of one pick on several threads. So a pick's plan is set at most
 * once, under the lock, and lasts as long as the offer. */
static void copy_picks(const struct offer *offer, size_t first, size_t count, struct pick *copies)
{
    state_lock(LOCK_OFFERED_PLANS);
    memcpy(copies, offer->decision.picks.items + first, count * sizeof *copies);
    state_unlock(LOCK_OFFERED_PLANS);
}

static void leave_for_repeats(struct offer *offer, struct making *making)
{
    struct pick *shared = &offer->decision.picks.items[making->plan->pick];

    state_lock(LOCK_OFFERED_PLANS);
    if (!shared->plan.data) {
        shared->plan = making->compiled;
        making->compiled = (ProtobufCBinaryData){0};
    }
    state_unlock(LOCK_OFFERED_PLANS);
}

static void keep_from_offer(struct offer *offer, const struct making *making)
{
    Pretune__StockCost stock = PRETUNE__STOCK_COST__INIT;
    bool keeps_all = offer->heuristics_us > 0 && !offer->has_built;
    size_t count = keeps_all ? offer->decision.picks.count : 1;
    size_t built = keeps_all ? (size_t)making->plan->pick : 0;
    struct pick *picks =
        keeps_all || making->compiled.len > 0 ? calloc(count, sizeof *picks) : NULL;

    if (!picks)
        return;
    copy_picks(offer, (size_t)making->plan->pick - built, count, picks);
    picks[built].plan = making->compiled;
    stock.heuristics_ms = offer->heuristics_us / 1e3;
    stock.building_ms = making->building_us / 1e3;
    suggestions_keep(&offer->question, picks, count, keeps_all ? &stock : NULL);
    free(picks);
}

static cudnnStatus_t make_offered(struct shadow *plan, struct offer *offer)
{
    struct making making = {plan, &offer->question, offer->handle, .profile = offer->profile};
    _Atomic(descriptor) *shared = &offer->shared_plans[plan->pick];
    double started_us = clock_us();
    descriptor none = NULL;

    copy_picks(offer, (size_t)plan->pick, 1, &making.pick);
    plan->stand_in = plan->has_other_settings ? NULL : *shared;
    plan->shares_stand_in = plan->stand_in;
    if (!plan->stand_in && (plan->stand_in = find_stand_in(&making)) && offer->repeats_winners)
        plan->shares_stand_in = atomic_compare_exchange_strong(shared, &none, plan->stand_in);
    cudnnStatus_t status = plan->stand_in ? CUDNN_STATUS_SUCCESS : build(&making, true);
    if (status == CUDNN_STATUS_SUCCESS) {
        if (offer->decision.feeds_daemon)
            keep_from_offer(offer, &making);
        leave_for_repeats(offer, &making);
        offer->has_built = true;
        if (making.pick.choice.workspace_bytes <= SMALL_WORKSPACE_BYTES)
            offer->has_built_small = true;
        plan->usage = call_counts_new(&offer->question, &offer->decision);
    }
    if (offer->counts_gain)
        trace_gain(&offer->question, started_us - clock_us());
    free(making.compiled.data);
    return status;
}

/* ---- From the library's own list ---- */

/* The plan and its config would keep the list for as long as the framework keeps them. */
static void hand_to_list(struct shadow *plan, const struct pick *pick)
{
    struct library_list *list = plan->list;

    plan->usage = call_counts_new(&list->question, &list->decision);
    plan->built = malloc(sizeof *plan->built);
    shadow_remove(plan->config);
    if (plan->built && library_list_take_plan(list, pick)) {
        *plan->built = (struct pick){pick->choice, .library_rank = pick->library_rank};
        return;
    }
    free(plan->built);
    plan->built = NULL;
    plan->list = NULL;
    library_list_release(list);
}

static cudnnStatus_t make_suggested(struct shadow *plan, const struct pick *pick)
{
    struct library_list *list = library_list_hold(plan->list);
    struct making making = {plan, &list->question, list->handle, list->profile, .pick = *pick};
    const struct pick *stored =
        is_compiled(pick) ? picks_find(&list->decision.picks, &pick->choice) : NULL;
    double started_us = clock_us();

    if (stored)
        making.pick.plan = stored->plan;
    plan->stand_in = find_stand_in(&making);
    cudnnStatus_t status =
        plan->stand_in ? CUDNN_STATUS_SUCCESS
                       : build(&making, list->decision.feeds_daemon && !list->question.searches);
    if (plan->stand_in && !making.was_compiled)
        making.building_us = 1e3 * list->decision.stock.building_ms;
    list->building_us += (int64_t)making.building_us;
    if (status == CUDNN_STATUS_SUCCESS) {
        if (is_compiled(pick))
            read_workspace(&making);
        making.pick.plan = making.compiled;
        hand_to_list(plan, &making.pick);
    }
    trace_gain(&list->question, making.building_us - (clock_us() - started_us));
    free(making.compiled.data);
    library_list_release(list);
    return status;
}

/* ---- From anywhere else ---- */

static void count_if_compiled(descriptor config)
{
    const struct host_library *library = host_cudnn();
    struct choice choice;
    struct error ignored;

    if (!library)
        return;
    struct descriptors made = {&library->vendor, .error = &ignored};
    if (plan_read_engine(&made, config, &choice) && (choice.notes & NOTE_RUNTIME_COMPILED))
        trace_plan_compiled(NULL, choice.algo_id, false);
    descriptors_free(&made);
}

static cudnnStatus_t make_other(const struct shadow *plan)
{
    double started_us = clock_us();
    cudnnStatus_t status = REAL(cudnnBackendFinalize)(plan->self.address);

    if (status == CUDNN_STATUS_SUCCESS && plan->config &&
        clock_us() - started_us > LEAST_COMPILE_US)
        count_if_compiled(plan->config);
    return status;
}

/* ---- From cuDNN's lists after an offer ---- */

static bool is_small_and_quick(const struct shadow *plan)
{
    struct choice choice;

    return suggestions_read_one(&plan->offer->question, plan->config, &choice) &&
           !(choice.notes & (NOTE_RUNTIME_COMPILED | NOTE_DOWN_CONVERT)) &&
           choice.workspace_bytes <= SMALL_WORKSPACE_BYTES;
}

/* A program that holds a position builds the first plan, and then the one there. One with errata of
 * its own may turn down all of ours after building them. */
static bool declines(const struct shadow *plan, int plans_tried)
{
    const struct offer *offer = plan->offer;

    if (!offer->has_built || plans_tried < BUILDS_OF_A_SEARCH || state_get()->has_errata)
        return false;
    framework_note_search();
    return offer->has_built_small || !is_small_and_quick(plan);
}

/* Callers expect some of cuDNN's suggestions to be refused. */
static cudnnStatus_t make_beside_offer(const struct shadow *plan, int plans_tried)
{
    if (declines(plan, plans_tried)) {
        trace_fallback_declined(key_line(&plan->offer->question.key));
        return CUDNN_STATUS_NOT_SUPPORTED;
    }
    cudnnStatus_t status = make_other(plan);
    if (status == CUDNN_STATUS_SUCCESS && is_small_and_quick(plan))
        plan->offer->has_built_small = true;
    return status;
}

cudnnStatus_t plan_finalize(struct shadow *plan)
{
    int plans_tried = plan->offer ? ++plan->offer->plans_tried : 0;
    struct pick pick;

    if (plan->offer)
        return plan->pick == LIBRARY_PICK ? make_beside_offer(plan, plans_tried)
                                          : make_offered(plan, plan->offer);
    return plan->list && library_list_read_pick(plan, &pick) ? make_suggested(plan, &pick)
                                                             : make_other(plan);
}
