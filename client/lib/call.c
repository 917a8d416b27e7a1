#include "client/lib/call.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "client/lib/answer.h"
#include "proto/base/clock.h"
#include "proto/base/paths.h"
#include "proto/base/sized_struct.h"
#include "proto/cudnn/captured.h"
#include "proto/result/candidate.h"
#include "proto/result/knobs.h"
#include "proto/wire/message.h"

#define DEFAULT_DEADLINE_MS (10 * 60 * 1000)
#define PLANS_AT_ONCE 128 /* the daemon holds only so many bytes that a client has not read */

/* Writes the daemon's name for the GPU that the request gives. The daemon knows GPUs by UUID and by
 * their number on the node, not by this process's ordinals. */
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

/* Lets the daemon use every GPU that the process may, unless the request has named one. */
static void allow_other_devices(struct call *call)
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

static bool check_problem(const char *problem, struct error *error)
{
    if (!problem)
        return fail(error, STATUS_INVALID, "the problem is NULL");

    size_t limit = captured_in_line(problem) ? MAX_GRAPH_BYTES : MAX_PROBLEM_BYTES;
    if (strnlen(problem, limit + 1) > limit)
        return fail(error, STATUS_INVALID, "the problem is longer than the limit of %zu bytes",
                    limit);
    return true;
}

/* Sets the query's deadline, and returns the time after which the daemon counts as silent. */
static int64_t start_clock(struct call *call)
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

    if (!check_problem(problem, error))
        return NULL;
    call->query.n_problems = 1;
    call->query.problems = (char **)&problem;
    call->action.action = action;
    request.body_case = PRETUNE__REQUEST__BODY_ACTION;
    request.action = &call->action;
    int64_t until_ms = needs_worker ? call->deadline_ms : clock_ms() + call->client->timeout_ms;
    Pretune__Response *response =
        client_exchange(call->client, &request, until_ms, call->cancel, error);
    call->query.problems = NULL;
    return client_expect(response, expected, error);
}

Pretune__Response *call_act_once(pretune_client *client, Pretune__Action action,
                                 const char *problem, const pretune_request *request,
                                 Pretune__Response__BodyCase expected, struct error *error)
{
    struct call call;

    error_set(error, STATUS_INVALID, "the client is NULL");
    return client && call_set_up(&call, client, request, error)
               ? call_act(&call, action, problem, expected, error)
               : NULL;
}

struct batch {
    struct call *call;
    pretune_callback *callback;
    void *context;
};

static void deliver(const struct batch *batch, size_t index, pretune_answer *answer,
                    const struct error *error)
{
    batch->callback(batch->context, index, answer ? PRETUNE_OK : client_report(error), answer);
}

/* Sends one query. Its problems have the given `indices` in the caller's array. */
static bool exchange(struct batch *batch, char **problems, const size_t *indices, size_t count,
                     struct error *error)
{
    struct call *call = batch->call;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    Pretune__Effort efforts[MAX_BATCH];
    uint32_t generations[MAX_BATCH];
    bool answered[MAX_BATCH] = {false};
    Pretune__Response *response;
    int64_t silent_ms = start_clock(call);
    Pretune__Query query = call->query;

    for (size_t i = 0; call->query.efforts && i < count; i++) {
        efforts[query.n_efforts++] = call->query.efforts[indices[i]];
        generations[query.n_generations++] = call->query.generations[indices[i]];
    }
    query.efforts = efforts;
    query.generations = generations;
    query.problems = problems;
    query.n_problems = count;
    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = &query;
    struct connection *connection =
        client_send(call->client, &request, silent_ms, call->cancel, &response, error);
    for (size_t left = count; connection;) {
        size_t at = (size_t)response->position - 1;
        if (at >= count || answered[at]) {
            error_set(error, STATUS_FAILED, "the daemon answered a problem that was not asked");
            message_free(response);
            break;
        }
        answered[at] = true;
        int64_t before_ms = clock_ms();
        deliver(batch, indices[at], answer_from_response(response, error), error);
        if (--left == 0) {
            connection_pool_return(&call->client->pool, connection);
            return true;
        }
        /* Time in the callback is not the daemon's. */
        silent_ms += silent_ms == NO_DEADLINE ? 0 : clock_ms() - before_ms;
        response = client_receive(call->client, connection, silent_ms, error);
        if (!response)
            break;
    }
    connection_close(connection);
    return false;
}

static bool ask_in_parts(struct batch *batch, const char *const *problems, size_t count,
                         struct error *error)
{
    char *part[MAX_BATCH];
    size_t indices[MAX_BATCH];
    size_t most = batch->call->query.want_plan ? PLANS_AT_ONCE : MAX_BATCH;

    if (count > 1 || *batch->call->query.preferred_gpu)
        allow_other_devices(batch->call);
    for (size_t next = 0; next < count;) {
        size_t taken = 0;
        size_t bytes = 0;
        for (; next < count && taken < most && bytes < MAX_REQUEST_BYTES / 2; next++) {
            if (!check_problem(problems[next], error)) {
                deliver(batch, next, NULL, error);
                continue;
            }
            bytes += strlen(problems[next]);
            indices[taken] = next;
            part[taken++] = (char *)problems[next];
        }
        if (taken > 0 && !exchange(batch, part, indices, taken, error))
            return false;
    }
    return true;
}

static bool measure_each(struct batch *batch, const char *const *problems, size_t count,
                         struct error *error)
{
    if (batch->call->query.mode != PRETUNE__MODE__WAIT)
        return fail(error, STATUS_INVALID,
                    "an engine and its knobs are measured while the caller waits; they cannot be "
                    "looked up or queued");
    for (size_t i = 0; i < count; i++) {
        Pretune__Response *response = call_act(batch->call, PRETUNE__ACTION__MEASURE, problems[i],
                                               PRETUNE__RESPONSE__BODY_ANSWER, error);
        deliver(batch, i, response ? answer_from_response(response, error) : NULL, error);
    }
    return true;
}

bool call_ask(struct call *call, const char *const *problems, size_t count,
              pretune_callback *callback, void *context, struct error *error)
{
    struct batch batch = {call, callback, context};
    bool names_choice = *call->action.engine || call->action.n_knobs > 0;

    return (names_choice ? measure_each : ask_in_parts)(&batch, problems, count, error);
}
