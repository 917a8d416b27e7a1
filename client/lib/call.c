#include "client/lib/call.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/clock.h"
#include "proto/base/paths.h"
#include "proto/base/sized.h"
#include "proto/cudnn/captured.h"
#include "proto/result/candidate.h"
#include "proto/result/knobs.h"

#define DEFAULT_DEADLINE_MS (10 * 60 * 1000)

/* The daemon knows GPUs by UUID and by their number on the node, not by this process's ordinals. */
static bool name_device(char *name, const char *given, struct error *error)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    uint64_t ordinal = 0;

    if (given && !text_read_number(given, UINT16_MAX, &ordinal))
        snprintf(name, DEVICE_NAME_BYTES, "%s", given);
    else if (given && !device_name_at(visible, ordinal, name, DEVICE_NAME_BYTES))
        return fail(error, STATUS_INVALID, "CUDA_VISIBLE_DEVICES=%s leaves no GPU %s", visible,
                    given);
    else if (!given && visible && !device_name_at(visible, 0, name, DEVICE_NAME_BYTES))
        snprintf(name, DEVICE_NAME_BYTES, "none");
    return true;
}

void call_offer_devices(struct call *call)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");

    if (call->names_device)
        return;
    call->query.any_device = !visible;
    call->query.other_devices = call->device_list;
    for (unsigned i = 1; visible && i < MAX_DEVICES &&
                         device_name_at(visible, i, call->devices[i], DEVICE_NAME_BYTES);
         i++)
        call->device_list[call->query.n_other_devices++] = call->devices[i];
}

static bool apply_global(struct call *call, const pretune_knob *knob, struct error *error)
{
    Pretune__Constraints *constraints = &call->constraints;
    enum global_knob which;

    if (!knob_check_global(knob->name, knob->value, &which, error))
        return false;
    if (which == GLOBAL_WORKSPACE_LIMIT) {
        constraints->has_workspace_limit = true;
        constraints->workspace_limit_bytes = (uint64_t)knob->value;
    } else if (which == GLOBAL_DETERMINISTIC) {
        constraints->excluded_notes &= ~NOTE_NONDETERMINISTIC;
        constraints->excluded_notes |= knob->value ? NOTE_NONDETERMINISTIC : 0;
    } else if (!knob->value || call->query.effort == EFFORT_HEURISTIC) {
        call->query.effort = knob->value ? EFFORT_QUICK : EFFORT_HEURISTIC;
    }
    return true;
}

static bool apply_knob(struct call *call, const pretune_knob *knob, struct error *error)
{
    if (!knob || !knob->name)
        return fail(error, STATUS_INVALID, "a knob or its name is NULL");
    if (knob_is_global(knob->name))
        return apply_global(call, knob, error);
    if (call->action.n_knobs == MAX_KNOBS)
        return fail(error, STATUS_INVALID, "an engine has at most %d knobs", MAX_KNOBS);
    Pretune__Knob *set = &call->knobs[call->action.n_knobs];
    pretune__knob__init(set);
    set->name = (char *)knob->name;
    set->value = knob->value;
    call->knob_list[call->action.n_knobs++] = set;
    return true;
}

static void fill_query(struct call *call, const pretune_request *request)
{
    struct library_set *set = &call->client->libraries;

    pretune__constraints__init(&call->constraints);
    call->constraints.has_workspace_limit = request->has_workspace_limit;
    call->constraints.workspace_limit_bytes = request->workspace_limit_bytes;
    call->constraints.excluded_notes = request->excluded_notes;
    call->constraints.allow_down_convert = request->allow_down_convert;
    call->constraints.libraries = request->libraries;

    pretune__library_set__init(&call->libraries);
    call->libraries.cudnn_id = set->cudnn_id;
    call->libraries.cublaslt_id = set->cublaslt_id;
    call->libraries.cudnn_path = set->cudnn_path;
    call->libraries.cublaslt_path = set->cublaslt_path;

    pretune__query__init(&call->query);
    call->query.mode = (Pretune__Mode)request->mode;
    call->query.effort = (Pretune__Effort)request->effort;
    call->query.constraints = &call->constraints;
    call->query.device = call->devices[0];
    call->query.libraries = call->client->names_libraries ? &call->libraries : NULL;
    call->query.max_candidates = request->max_candidates;
    call->query.any_size = request->any_size;
    call->query.want_plan = request->want_plan;
}

bool call_set_up(struct call *call, pretune_client *client, const pretune_request *request,
                 struct error *error)
{
    pretune_request own;

    call->client = client;
    *call->devices[0] = '\0';
    if (!sized_read(&own, sizeof own, request, error) ||
        !name_device(call->devices[0], own.device, error))
        return false;
    uint32_t wait_ms = own.deadline_ms ? own.deadline_ms : DEFAULT_DEADLINE_MS;
    call->deadline_ms = wait_ms == PRETUNE_NO_DEADLINE ? NO_DEADLINE : clock_ms() + wait_ms;
    call->names_device = own.device;
    call->cancel = own.cancel;
    fill_query(call, &own);

    pretune__action_request__init(&call->action);
    call->action.query = &call->query;
    call->action.engine = own.engine ? (char *)own.engine : "";
    call->action.knobs = call->knob_list;
    for (size_t i = 0; i < own.knob_count; i++)
        if (!apply_knob(call, own.knobs ? &own.knobs[i] : NULL, error))
            return false;
    return true;
}

bool call_has_choice(const struct call *call)
{
    return *call->action.engine || call->action.n_knobs > 0;
}

bool call_check_problem(const char *problem, struct error *error)
{
    if (!problem)
        return fail(error, STATUS_INVALID, "the problem is NULL");

    size_t limit = captured_in_line(problem) ? MAX_GRAPH_BYTES : MAX_PROBLEM_BYTES;
    if (strnlen(problem, limit + 1) > limit)
        return fail(error, STATUS_INVALID, "the problem is longer than the limit of %zu bytes",
                    limit);
    return true;
}

int64_t call_start_clock(struct call *call)
{
    int64_t now_ms = clock_ms();

    if (call->query.mode != PRETUNE__MODE__WAIT)
        return now_ms + call->client->timeout_ms;
    if (call->deadline_ms == NO_DEADLINE)
        return NO_DEADLINE;
    call->query.deadline_ms = (uint32_t)MAX(call->deadline_ms - now_ms, 1);
    return now_ms + call->query.deadline_ms + call->client->timeout_ms;
}

Pretune__Response *call_act(struct call *call, Pretune__Action action, const char *problem,
                            Pretune__Response__BodyCase expected, struct error *error)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    bool needs_worker = action != PRETUNE__ACTION__EXPLAIN && action != PRETUNE__ACTION__UNPIN &&
                        action != PRETUNE__ACTION__UNBAN;

    if (!call_check_problem(problem, error))
        return NULL;
    call->query.n_problems = 1;
    call->query.problems = (char **)&problem;
    call->action.action = action;
    request.body_case = PRETUNE__REQUEST__BODY_ACTION;
    request.action = &call->action;
    int64_t until_ms = needs_worker ? call->deadline_ms : clock_ms() + call->client->timeout_ms;
    Pretune__Response *response =
        client_call_watching(call->client, &request, until_ms, call->cancel, expected, error);
    call->query.problems = NULL;
    return response;
}

Pretune__Response *client_act(pretune_client *client, Pretune__Action action, const char *problem,
                              const pretune_request *request, Pretune__Response__BodyCase expected,
                              struct error *error)
{
    struct call call;

    error_set(error, STATUS_INVALID, "the client is NULL");
    return client && call_set_up(&call, client, request, error)
               ? call_act(&call, action, problem, expected, error)
               : NULL;
}
