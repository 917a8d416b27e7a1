/* These are the hooks of the Get and Find calls of cuDNN's legacy convolution API. They answer with
 * the stored ranking, or else make the original call, and in both cases remove what is banned. They
 * run on the program's threads, and keep nothing between calls. */
#include <stdlib.h>
#include <string.h>

#include "client/gpu/families/cudnn/legacy_conv.h"
#include "client/preload/core/decision.h"
#include "client/preload/core/settings.h"
#include "client/preload/core/trace.h"
#include "client/preload/cudnn/legacy_capture.h"
#include "proto/result/candidate.h"

LEGACY_HOOKS(HOOK_EXPORT)

/* The three result structs differ only in the type of their algo. */
typedef cudnnConvolutionFwdAlgoPerf_t result;

struct call {
    cudnnHandle_t handle;
    struct legacy_problem problem;
    int capacity;
    int *count;
    void *results;
    bool is_timed;
    size_t workspace_limit_bytes;
    struct lookup lookup;
    struct decision decision;
    bool is_served;
};

/* Says whether a result may have that math type. cuDNN itself lists the descriptor's, and beside
 * tensor-op math the default. */
static bool may_have_math(cudnnMathType_t asked, int64_t math)
{
    return math == asked || (math == CUDNN_DEFAULT_MATH && asked != CUDNN_FMA_MATH);
}

/* Says whether cuDNN accepts the algo within the call's workspace, and raises `bytes` to what it
 * needs with the descriptor's math type. Callers either set the result's math type or keep their
 * own, so the workspace must suit both. */
static bool accepts(const struct call *call, const struct vendor *vendor, int algo, size_t *bytes)
{
    const struct legacy_problem *p = &call->problem;
    size_t own = 0;
    cudnnStatus_t status =
        p->kind == OP_CONV_FORWARD ? vendor->cudnnGetConvolutionForwardWorkspaceSize(
                                         call->handle, p->x, p->w, p->conv, p->y, algo, &own)
        : p->kind == OP_CONV_BACKWARD_DATA
            ? vendor->cudnnGetConvolutionBackwardDataWorkspaceSize(call->handle, p->w, p->y,
                                                                   p->conv, p->x, algo, &own)
            : vendor->cudnnGetConvolutionBackwardFilterWorkspaceSize(call->handle, p->x, p->y,
                                                                     p->conv, p->w, algo, &own);

    if (own > *bytes)
        *bytes = own;
    return status == CUDNN_STATUS_SUCCESS && *bytes <= call->workspace_limit_bytes;
}

static int fill(const struct call *call, const struct vendor *vendor, cudnnMathType_t asked,
                const struct candidate_list *candidates)
{
    int count = 0;

    for (size_t i = 0; i < candidates->count && count < call->capacity; i++) {
        const struct choice *choice = &candidates->items[i].choice;
        int64_t math = choice_knob(choice, LEGACY_MATH_KNOB, -1);
        result found = {
            .algo = (cudnnConvolutionFwdAlgo_t)choice->algo_id,
            .time = call->is_timed ? (float)(candidates->items[i].time_us / 1e3) : -1,
            .memory = choice->workspace_bytes,
            .determinism = choice->notes & NOTE_NONDETERMINISTIC ? CUDNN_NON_DETERMINISTIC
                                                                 : CUDNN_DETERMINISTIC,
            .mathType = (cudnnMathType_t)math,
        };
        if (may_have_math(asked, math) && !choice_knob(choice, LEGACY_REPACK_KNOB, 0) &&
            accepts(call, vendor, found.algo, &found.memory))
            memcpy((result *)call->results + count++, &found, sizeof found);
    }
    return count;
}

static cudnnStatus_t ask_heuristics(const struct call *call, const struct vendor *vendor,
                                    result *found, int *count)
{
    const struct legacy_problem *p = &call->problem;

    if (p->kind == OP_CONV_FORWARD)
        return vendor->cudnnGetConvolutionForwardAlgorithm_v7(
            call->handle, p->x, p->w, p->conv, p->y, MAX_LISTED_CANDIDATES, count, found);
    if (p->kind == OP_CONV_BACKWARD_DATA)
        return vendor->cudnnGetConvolutionBackwardDataAlgorithm_v7(
            call->handle, p->w, p->y, p->conv, p->x, MAX_LISTED_CANDIDATES, count, (void *)found);
    return vendor->cudnnGetConvolutionBackwardFilterAlgorithm_v7(
        call->handle, p->x, p->y, p->conv, p->w, MAX_LISTED_CANDIDATES, count, (void *)found);
}

static const Pretune__Candidate *ban_of(const struct call *call, const result *found)
{
    struct choice choice = {.algo_id = found->algo};

    choice_set_knob(&choice, LEGACY_MATH_KNOB, found->mathType);
    return bans_find(&call->decision.bans, legacy_family.name, &choice);
}

/* Fills the results from cuDNN's heuristics, and returns how many. Unlike what cuDNN's own timing
 * finds, they are the same in every run. */
static int fill_from_heuristics(const struct call *call, const struct vendor *vendor)
{
    result found[MAX_LISTED_CANDIDATES];
    int listed = 0;
    int count = 0;

    ask_heuristics(call, vendor, found, &listed);
    for (int i = 0; i < listed && count < call->capacity; i++)
        if (found[i].status == CUDNN_STATUS_SUCCESS && !ban_of(call, &found[i]) &&
            accepts(call, vendor, found[i].algo, &found[i].memory))
            ((result *)call->results)[count++] = found[i];
    return count;
}

/* The caller may filter by determinism, and the search may have run out of time before it tried a
 * deterministic candidate. */
static bool has_deterministic(const struct candidate_list *candidates)
{
    for (size_t i = 0; i < candidates->count; i++)
        if (!(candidates->items[i].choice.notes & NOTE_NONDETERMINISTIC))
            return true;
    return false;
}

static enum decision_action answer(struct call *call, struct lookup *lookup, const char *line)
{
    const struct vendor *vendor = &lookup->library->vendor;
    cudnnMathType_t math = CUDNN_DEFAULT_MATH;
    struct decision *decision = &call->decision;

    vendor->cudnnGetConvolutionMathType(call->problem.conv, &math);
    lookup->max_candidates = MAX_LISTED_CANDIDATES;
    lookup->constraints.excluded_notes = math == CUDNN_FMA_MATH ? NOTE_TF32 : 0;
    lookup->constraints.allow_down_convert = math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
    lookup->framework = (struct framework_settings){.searches = call->is_timed,
                                                    .deterministic = framework_is_deterministic()};
    decision_make(lookup, line, NULL, NULL, decision);
    enum decision_action action = decision->action;
    if (action == DECISION_SERVE &&
        (!has_deterministic(&decision->candidates) ||
         (*call->count = fill(call, vendor, math, &decision->candidates)) == 0)) {
        trace_step_aside(line, REASON_UNUSABLE,
                         "no stored candidate is deterministic, or none has the call's math type "
                         "and fits its workspace");
        action = DECISION_STEP_ASIDE;
    }
    if (action == DECISION_SERVE)
        trace_gain(lookup, decision_stock_us(decision, lookup));
    else if (action == DECISION_STEP_ASIDE && lookup->takes_library_choice && call->is_timed &&
             lookup->framework.deterministic &&
             (*call->count = fill_from_heuristics(call, vendor)) > 0)
        action = DECISION_SERVE;
    return action;
}

/* Returns false if the original call is to be made. A bad argument is left for that call to
 * refuse. */
static bool serve(struct call *call, cudnnStatus_t *status)
{
    const struct legacy_problem *p = &call->problem;
    struct lookup *lookup = &call->lookup;
    enum decision_action action = DECISION_STEP_ASIDE;
    struct error error;

    *lookup =
        (struct lookup){.family = legacy_family.name, .constraints = PRETUNE__CONSTRAINTS__INIT};
    if (!p->x || !p->w || !p->y || !p->conv || !call->count || !call->results ||
        call->capacity < 1 || settings_disable_all() || !(lookup->library = host_library_cudnn()))
        return false;
    char *line = legacy_capture_line(&lookup->library->vendor, p, &error);
    if (line)
        action = answer(call, lookup, line);
    else
        trace_step_aside(NULL, REASON_NOT_CAPTURED, error.message);
    free(line);
    call->is_served = action == DECISION_SERVE;
    *status = call->is_served ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_INTERNAL_ERROR;
    return action != DECISION_STEP_ASIDE;
}

/* Returns the ban of the first result that it removes, or NULL. */
static const Pretune__Candidate *remove_banned(struct call *call)
{
    const Pretune__Candidate *first = NULL;
    result *results = call->results;
    int left = 0;

    for (int i = 0; i < *call->count; i++) {
        const Pretune__Candidate *ban = ban_of(call, &results[i]);
        if (!ban)
            results[left++] = results[i];
        first = first ? first : ban;
    }
    *call->count = left;
    return first;
}

static bool has_usable(const struct call *call)
{
    for (int i = 0; i < *call->count; i++)
        if (((result *)call->results)[i].status == CUDNN_STATUS_SUCCESS)
            return true;
    return false;
}

/* Removes the banned results, whoever has made them. A caller with room for few may be left with
 * none, and then gets cuDNN's next suggestions. Returns false if bans leave none of those
 * either. */
static bool filter(struct call *call)
{
    const Pretune__Candidate *ban = remove_banned(call);

    if (ban && !has_usable(call))
        *call->count = fill_from_heuristics(call, &call->lookup.library->vendor);
    if (ban && *call->count == 0)
        trace_all_banned(key_line(&call->lookup.key), ban);
    return !ban || *call->count > 0;
}

/* Marks the unused results as failed. Paddle ignores the count, and would read a zeroed result as
 * algo 0 that takes no time. */
static void fail_the_rest(const struct call *call)
{
    for (int i = *call->count; i < call->capacity; i++)
        ((result *)call->results)[i] = (result){.status = CUDNN_STATUS_NOT_SUPPORTED, .time = -1};
}

static cudnnStatus_t finish(struct call *call, cudnnStatus_t status)
{
    bool is_ours =
        status == CUDNN_STATUS_SUCCESS && (call->is_served || call->decision.bans.count > 0);

    if (is_ours && !filter(call))
        status = CUDNN_STATUS_NOT_SUPPORTED;
    if (is_ours)
        fail_the_rest(call);
    decision_free(&call->decision);
    key_free(&call->lookup.key);
    return status;
}

#define x_DESCRIPTOR cudnnTensorDescriptor_t
#define y_DESCRIPTOR cudnnTensorDescriptor_t
#define w_DESCRIPTOR cudnnFilterDescriptor_t

/* Each direction takes its two inputs `a` and `b`, the convolution, and its output `c`. */
/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define LISTING_HOOK(name, kind, result_type, a, b, c, is_timed) \
    cudnnStatus_t hook_##name(cudnnHandle_t handle, a##_DESCRIPTOR a, b##_DESCRIPTOR b, \
                              cudnnConvolutionDescriptor_t conv, c##_DESCRIPTOR c, int capacity, \
                              int *count, result_type *results) \
    { \
        struct call call = {handle, {kind, x, w, y, conv}, capacity, count, results, is_timed, \
                            .workspace_limit_bytes = SIZE_MAX}; \
        cudnnStatus_t status; \
        if (!serve(&call, &status)) \
            status = REAL(name)(handle, a, b, conv, c, capacity, count, results); \
        return finish(&call, status); \
    }
#define RUNNING_HOOK(name, kind, result_type, a, b, c) \
    cudnnStatus_t hook_##name(cudnnHandle_t handle, a##_DESCRIPTOR a, const void *a_data, \
                              b##_DESCRIPTOR b, const void *b_data, \
                              cudnnConvolutionDescriptor_t conv, c##_DESCRIPTOR c, void *c_data, \
                              int capacity, int *count, result_type *results, void *workspace, \
                              size_t workspace_bytes) \
    { \
        struct call call = {handle, {kind, x, w, y, conv}, capacity, count, results, true, \
                            .workspace_limit_bytes = workspace_bytes}; \
        cudnnStatus_t status; \
        if (!serve(&call, &status)) \
            status = REAL(name)(handle, a, a_data, b, b_data, conv, c, c_data, capacity, count, \
                                results, workspace, workspace_bytes); \
        return finish(&call, status); \
    }
#define HOOKS_OF(direction, kind, result_type, a, b, c) \
    LISTING_HOOK(cudnnGetConvolution##direction##Algorithm_v7, kind, result_type, a, b, c, false) \
    LISTING_HOOK(cudnnFindConvolution##direction##Algorithm, kind, result_type, a, b, c, true) \
    RUNNING_HOOK(cudnnFindConvolution##direction##AlgorithmEx, kind, result_type, a, b, c)
/* NOLINTEND(bugprone-macro-parentheses) */

HOOKS_OF(Forward, OP_CONV_FORWARD, cudnnConvolutionFwdAlgoPerf_t, x, w, y)
HOOKS_OF(BackwardData, OP_CONV_BACKWARD_DATA, cudnnConvolutionBwdDataAlgoPerf_t, w, y, x)
HOOKS_OF(BackwardFilter, OP_CONV_BACKWARD_FILTER, cudnnConvolutionBwdFilterAlgoPerf_t, x, y, w)
/* clang-format on */
