#include "client/preload/cudnn/execution_plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/gpu/families/cudnn/cudnn_plan.h"
#include "client/preload/core/call_counts.h"
#include "client/preload/core/mutexes.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/threads.h"
#include "client/preload/core/trace.h"
#include "client/preload/cudnn/heuristics_result.h"
#include "client/preload/cudnn/library_list.h"
#include "client/preload/cudnn/prefetch.h"
#include "client/preload/cudnn/replaced_plan.h"
#include "client/preload/cudnn/shared_kernel.h"
#include "client/preload/cudnn/suggestions.h"
#include "proto/base/clock.h"
#include "proto/result/candidate.h"
#include "proto/result/short_list.h"

/* Asking cuDNN whether a plan was compiled costs as much as building one that was not. Compiling
 * takes tens of milliseconds even from NVIDIA's JIT cache. */
#define LEAST_COMPILE_US 2000

/* The state of one attempt to give the program a plan. */
struct attempt {
    struct shadow *plan;
    const struct lookup *lookup;
    cudnnHandle_t handle;              /* the graph's */
    struct shadow_ref profile;         /* the heuristics' */
    struct listed_candidate candidate; /* a copy, which only borrows the stored plan */

    ProtobufCBinaryData compiled; /* the serialized plan, which the caller frees */
    double building_us;           /* what a build takes while no prefetch is running */
};

static bool is_compiled(const struct listed_candidate *candidate)
{
    return candidate->choice.notes & NOTE_RUNTIME_COMPILED;
}

/* Returns an empty set of descriptors with the program's handle or profile. With neither of them
 * cuDNN would crash, so the set has then failed. */
static struct descriptors descriptors_of(const struct attempt *attempt, struct error *error)
{
    const struct shadow *plan = attempt->plan;
    descriptor profile = shadow_address(plan->profile.address ? plan->profile : attempt->profile);
    struct descriptors made = {&attempt->lookup->library->vendor, plan->handle, .error = error};

    if (profile && !made.handle)
        made.profile = profile;
    else if (!made.handle)
        made.handle = attempt->handle;
    if (!made.handle && !made.profile)
        made.failed =
            !fail(error, STATUS_UNSUPPORTED, "the program gave cuDNN no handle to load it with");
    return made;
}

/* Loads the stored plan. Returns NULL if cuDNN refuses it. A descriptor that has refused a plan is
 * of no more use, so the plan is loaded into another, and the program's can still be built. */
static descriptor load(const struct attempt *attempt)
{
    struct error error;
    struct descriptors made = descriptors_of(attempt, &error);
    descriptor loaded = plan_load(&made, attempt->candidate.plan);
    if (made.failed)
        trace_step_aside(key_line(&attempt->lookup->key), REASON_PLAN_REFUSED, error.message);
    return descriptors_keep(&made, made.failed ? NULL : loaded);
}

/* A candidate that has been timed keeps the kernel that it was timed with. */
static descriptor build_from_other_size(const struct attempt *attempt)
{
    const struct listed_candidate *candidate = &attempt->candidate;
    struct error ignored;
    struct descriptors made = descriptors_of(attempt, &ignored);

    if (made.failed || !is_compiled(candidate) || candidate->plan.len > 0 || candidate->time_us > 0)
        return NULL;
    return shared_kernel_build(&made, attempt->lookup, &candidate->choice);
}

/* Returns a shared kernel's, a prefetched or a newly loaded plan, or NULL if the program's has to
 * be built. */
static descriptor find_loaded_plan(struct attempt *attempt)
{
    const char *line = key_line(&attempt->lookup->key);
    const struct listed_candidate *candidate = &attempt->candidate;
    struct prefetch_plan prefetched = {0};

    if (attempt->plan->has_other_settings)
        return NULL;
    descriptor shared = build_from_other_size(attempt);
    if (shared)
        return shared;
    if (is_compiled(candidate))
        prefetched = prefetch_take(attempt->lookup, &candidate->choice);
    if (prefetched.compiled.len > 0) {
        attempt->compiled = prefetched.compiled;
        attempt->building_us = prefetched.building_us;
        trace_plan(line, PLAN_COMPILED, candidate->choice.algo_id, true);
        return prefetched.plan;
    }
    descriptor loaded =
        prefetched.plan || candidate->plan.len == 0 ? prefetched.plan : load(attempt);
    if (loaded)
        trace_plan(line, PLAN_LOADED, candidate->choice.algo_id, prefetched.plan);
    return loaded;
}

/* Has cuDNN finalize the program's plan. With `saves`, a compiled one is serialized too. */
static cudnnStatus_t build(struct attempt *attempt, bool saves)
{
    descriptor address = attempt->plan->self.address;
    const struct listed_candidate *candidate = &attempt->candidate;
    bool shares_compiler = is_compiled(candidate) && threads_are_busy();
    double (*clock)(void) = shares_compiler ? clock_thread_us : clock_us;
    double started_us = clock();
    cudnnStatus_t status = REAL(cudnnBackendFinalize)(address);
    struct descriptors made = host_library_descriptors(attempt->lookup->library, NULL);

    attempt->building_us = clock() - started_us;
    if (status != CUDNN_STATUS_SUCCESS || !is_compiled(candidate))
        return status;
    trace_plan(key_line(&attempt->lookup->key), PLAN_COMPILED, candidate->choice.algo_id, false);
    if (saves && !attempt->plan->has_other_settings)
        attempt->compiled = plan_save(&made, address);
    return status;
}

/* An engine that compiles can tell its workspace only afterwards. */
static void read_workspace(struct attempt *attempt)
{
    const struct shadow *plan = attempt->plan;
    struct descriptors made = host_library_descriptors(attempt->lookup->library, NULL);

    attempt->candidate.choice.workspace_bytes = (uint64_t)descriptor_get_number(
        &made, plan->loaded_plan ? plan->loaded_plan : plan->self.address,
        CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
}

/* ---- Plans of a heuristics result's candidates ---- */

/* A program may build the repeats of one candidate on several threads. So a candidate's plan is set
 * at most once, under the mutex, and lasts as long as the result. */
static void copy_candidates(const struct heuristics_result *result, size_t first, size_t count,
                            struct listed_candidate *copies)
{
    mutexes_lock(MUTEX_RESULT_PLANS);
    memcpy(copies, result->decision.candidates.items + first, count * sizeof *copies);
    mutexes_unlock(MUTEX_RESULT_PLANS);
}

static void share_with_repeats(struct heuristics_result *result, struct attempt *attempt)
{
    struct listed_candidate *shared = &result->decision.candidates.items[attempt->plan->position];

    mutexes_lock(MUTEX_RESULT_PLANS);
    if (!shared->plan.data) {
        shared->plan = attempt->compiled;
        attempt->compiled = (ProtobufCBinaryData){0};
    }
    mutexes_unlock(MUTEX_RESULT_PLANS);
}

/* Sends a newly compiled plan to the daemon. If the candidates are cuDNN's own and the cache lacks
 * them, the first build sends all of them. */
static void send_served_plan(struct heuristics_result *result, const struct attempt *attempt)
{
    Pretune__StockCost stock = PRETUNE__STOCK_COST__INIT;
    bool sends_all = result->heuristics_us > 0 && !result->has_built;
    size_t count = sends_all ? result->decision.candidates.count : 1;
    size_t built = sends_all ? (size_t)attempt->plan->position : 0;
    struct listed_candidate *candidates =
        sends_all || attempt->compiled.len > 0 ? calloc(count, sizeof *candidates) : NULL;

    if (!candidates)
        return;
    copy_candidates(result, (size_t)attempt->plan->position - built, count, candidates);
    candidates[built].plan = attempt->compiled;
    stock.heuristics_ms = result->heuristics_us / 1e3;
    stock.building_ms = attempt->building_us / 1e3;
    suggestions_send(&result->lookup, candidates, count, sends_all ? &stock : NULL);
    free(candidates);
}

static uint64_t workspace_of(const struct listed_candidate *candidate)
{
    return MAX(candidate->choice.workspace_bytes,
               candidate->replacement ? candidate->replacement->choice.workspace_bytes : 0);
}

static cudnnStatus_t make_served(struct shadow *plan, struct heuristics_result *result)
{
    struct attempt attempt = {plan, &result->lookup, result->handle, .profile = result->profile};
    _Atomic(descriptor) *shared = &result->shared_plans[plan->position];
    double started_us = clock_us();
    descriptor none = NULL;

    copy_candidates(result, (size_t)plan->position, 1, &attempt.candidate);
    plan->loaded_plan = plan->has_other_settings ? NULL : *shared;
    plan->borrows_loaded_plan = plan->loaded_plan;
    if (!plan->loaded_plan && (plan->loaded_plan = find_loaded_plan(&attempt)) &&
        result->repeats_winners)
        plan->borrows_loaded_plan =
            atomic_compare_exchange_strong(shared, &none, plan->loaded_plan);
    cudnnStatus_t status = plan->loaded_plan ? CUDNN_STATUS_SUCCESS : build(&attempt, true);
    if (status == CUDNN_STATUS_SUCCESS) {
        if (result->decision.reports_to_daemon)
            send_served_plan(result, &attempt);
        share_with_repeats(result, &attempt);
        result->has_built = true;
        if (workspace_of(&attempt.candidate) <= SMALL_WORKSPACE_BYTES)
            result->has_built_small = true;
        plan->call_counts = call_counts_new(&result->lookup, &result->decision,
                                            &result->decision.candidates.items[plan->position]);
    }
    if (result->counts_gain)
        trace_gain(&result->lookup, started_us - clock_us());
    if (status == CUDNN_STATUS_SUCCESS)
        replaced_plan_attach(plan, result);
    free(attempt.compiled.data);
    /* The program then goes on to a candidate that is worth running. */
    return attempt.candidate.is_placeholder && !plan->replacement ? CUDNN_STATUS_NOT_SUPPORTED
                                                                  : status;
}

/* ---- Plans from a library list ---- */

/* Tells the list of the plan. A framework may keep the plan and its config for good, so the config
 * drops its reference to the list, and so does the plan unless it is part of a search. */
static void pass_to_list(struct shadow *plan, const struct listed_candidate *candidate)
{
    struct library_list *list = plan->list;

    plan->call_counts = call_counts_new(&list->lookup, &list->decision, candidate);
    plan->built = malloc(sizeof *plan->built);
    if (!plan->kept)
        shadow_remove(plan->config);
    if (plan->built && library_list_note_plan(list, candidate)) {
        *plan->built =
            (struct listed_candidate){candidate->choice, .library_rank = candidate->library_rank};
        return;
    }
    free(plan->built);
    plan->built = NULL;
    plan->list = NULL;
    library_list_release(list);
}

static cudnnStatus_t make_suggested(struct shadow *plan, const struct listed_candidate *candidate)
{
    struct library_list *list = library_list_hold(plan->list);
    struct attempt attempt = {plan, &list->lookup, list->handle, list->profile,
                              .candidate = *candidate};
    const struct listed_candidate *stored =
        is_compiled(candidate) ? candidate_list_find(&list->decision.candidates, &candidate->choice)
                               : NULL;
    double started_us = clock_us();

    if (stored)
        attempt.candidate.plan = stored->plan;
    plan->loaded_plan = find_loaded_plan(&attempt);
    bool saves = list->decision.reports_to_daemon && !list->lookup.searches;
    cudnnStatus_t status = plan->loaded_plan ? CUDNN_STATUS_SUCCESS : build(&attempt, saves);
    if (plan->loaded_plan && attempt.compiled.len == 0)
        attempt.building_us = 1e3 * list->decision.stock.building_ms;
    list->building_us += (int64_t)attempt.building_us;
    if (status == CUDNN_STATUS_SUCCESS) {
        if (is_compiled(candidate))
            read_workspace(&attempt);
        attempt.candidate.plan = attempt.compiled;
        pass_to_list(plan, &attempt.candidate);
    }
    trace_gain(&list->lookup, attempt.building_us - (clock_us() - started_us));
    free(attempt.compiled.data);
    library_list_release(list);
    return status;
}

/* ---- Plans of configs that the preload has not followed ---- */

static void count_if_compiled(descriptor config)
{
    const struct host_library *library = host_library_cudnn();
    struct choice choice;

    if (library && suggestions_read_engine(library, config, &choice) &&
        (choice.notes & NOTE_RUNTIME_COMPILED))
        trace_plan(NULL, PLAN_COMPILED, choice.algo_id, false);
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

/* ---- Plans of cuDNN's own configs beside a heuristics result ---- */

static bool is_small_and_quick(const struct shadow *plan)
{
    struct choice choice;

    return suggestions_read_one(&plan->result->lookup, plan->config, &choice) &&
           !(choice.notes & (NOTE_RUNTIME_COMPILED | NOTE_DOWN_CONVERT)) &&
           choice.workspace_bytes <= SMALL_WORKSPACE_BYTES;
}

/* Says whether to refuse the plan, since the program is searching and has built one of ours. Two
 * builds are no search: a program that holds a position builds the first plan, and then the one
 * there. A program with errata of its own may turn down all of ours after building them. */
static bool declines(const struct shadow *plan, int plans_tried)
{
    const struct heuristics_result *result = plan->result;

    if (!result->has_built || plans_tried < BUILDS_OF_A_SEARCH || settings_get()->has_errata)
        return false;
    framework_note_search();
    return result->has_built_small || !is_small_and_quick(plan);
}

/* Declining is safe, since callers expect some of cuDNN's suggestions to be refused. */
static cudnnStatus_t make_beside_result(struct shadow *plan, int plans_tried)
{
    if (declines(plan, plans_tried)) {
        trace_fallback_declined(key_line(&plan->result->lookup.key));
        return CUDNN_STATUS_NOT_SUPPORTED;
    }
    cudnnStatus_t status = make_other(plan);
    if (status == CUDNN_STATUS_SUCCESS && is_small_and_quick(plan))
        plan->result->has_built_small = true;
    if (status == CUDNN_STATUS_SUCCESS)
        plan->call_counts = call_counts_new(&plan->result->lookup, &plan->result->decision, NULL);
    return status;
}

cudnnStatus_t execution_plan_finalize(struct shadow *plan)
{
    int plans_tried = plan->result ? ++plan->result->plans_tried : 0;
    struct listed_candidate candidate;

    if (plan->result)
        return plan->position == LIBRARY_CONFIG ? make_beside_result(plan, plans_tried)
                                                : make_served(plan, plan->result);
    return plan->list && library_list_read_candidate(plan, &candidate)
               ? make_suggested(plan, &candidate)
               : make_other(plan);
}
