/* Queries: one problem or a batch. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "client/lib/answer.h"
#include "client/lib/client.h"
#include "client/sized.h"
#include "proto/captured.h"
#include "proto/limits.h"
#include "proto/paths.h"
#include "proto/text.h"

#define DEFAULT_DEADLINE_MS (10 * 60 * 1000)

/* The messages point at each other, so a call stays where it was set up. */
struct call {
    pretune_client *client;
    pretune_callback *callback;
    void *context;
    int64_t deadline_ms; /* for tuning, on clock_ms() */
    char device[64];
    Pretune__Query query;
    Pretune__Constraints constraints;
    Pretune__LibrarySet libraries;
};

/* The daemon knows GPUs by UUID and by their number on the node, not by this process's ordinals. */
static bool name_device(struct call *call, const char *given, struct error *error)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    uint64_t ordinal = 0;

    if (given && !text_read_number(given, UINT16_MAX, &ordinal))
        snprintf(call->device, sizeof call->device, "%s", given);
    else if (given && !device_name_at(visible, ordinal, call->device, sizeof call->device))
        return fail(error, STATUS_INVALID, "CUDA_VISIBLE_DEVICES=%s leaves no GPU %s", visible,
                    given);
    else if (!given && visible && !device_name_at(visible, 0, call->device, sizeof call->device))
        strcpy(call->device, "none");
    return true;
}

static bool set_up(struct call *call, const pretune_request *given, struct error *error)
{
    struct library_set *set = &call->client->libraries;
    pretune_request request;

    if (!sized_read(&request, sizeof request, given, error) ||
        !name_device(call, request.device, error))
        return false;
    uint32_t wait_ms = request.deadline_ms ? request.deadline_ms : DEFAULT_DEADLINE_MS;
    call->deadline_ms = wait_ms == PRETUNE_NO_DEADLINE ? NO_DEADLINE : clock_ms() + wait_ms;

    pretune__constraints__init(&call->constraints);
    call->constraints.has_workspace_limit = request.has_workspace_limit;
    call->constraints.workspace_limit_bytes = request.workspace_limit_bytes;
    call->constraints.excluded_notes = request.excluded_notes;
    call->constraints.allow_down_convert = request.allow_down_convert;
    call->constraints.libraries = request.libraries;

    pretune__library_set__init(&call->libraries);
    call->libraries.cudnn_id = set->cudnn_id;
    call->libraries.cublaslt_id = set->cublaslt_id;
    call->libraries.cudnn_path = set->cudnn_path;
    call->libraries.cublaslt_path = set->cublaslt_path;

    pretune__query__init(&call->query);
    call->query.mode = (Pretune__Mode)request.mode;
    call->query.effort = (Pretune__Effort)request.effort;
    call->query.constraints = &call->constraints;
    call->query.device = call->device;
    call->query.libraries = call->client->names_libraries ? &call->libraries : NULL;
    call->query.max_candidates = request.max_candidates;
    call->query.want_plan = request.want_plan;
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

/* Takes the response. */
static void deliver(const struct call *call, size_t index, Pretune__Response *response)
{
    struct error error;
    pretune_answer *answer = answer_from_response(response, &error);

    call->callback(call->context, index, answer ? PRETUNE_OK : client_report(&error), answer);
}

/* Sends one query. Its problems have the given `indices` in the caller's array. */
static bool exchange(struct call *call, char **problems, const size_t *indices, size_t count,
                     struct error *error)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    bool answered[MAX_BATCH] = {false};
    Pretune__Response *response = NULL;
    int64_t silent_ms = start_clock(call);
    Pretune__Query query = call->query;

    query.problems = problems;
    query.n_problems = count;
    request.body_case = PRETUNE__REQUEST__BODY_QUERY;
    request.query = &query;
    struct connection *connection =
        client_send(call->client, &request, silent_ms, &response, error);
    for (size_t left = count; connection && response;) {
        size_t at = (size_t)response->position - 1;
        if (at >= count || answered[at]) {
            error_set(error, STATUS_FAILED, "the daemon answered a problem that was not asked");
            message_free(response);
            break;
        }
        answered[at] = true;
        int64_t before_ms = clock_ms();
        deliver(call, indices[at], response);
        if (--left == 0) {
            pool_return(&call->client->pool, connection);
            return true;
        }
        /* Time in the callback is not the daemon's. */
        silent_ms += silent_ms == NO_DEADLINE ? 0 : clock_ms() - before_ms;
        response = client_receive(call->client, connection, silent_ms, error);
    }
    connection_close(connection);
    return false;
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

static bool ask_in_parts(struct call *call, const char *const *problems, size_t count,
                         struct error *error)
{
    char *part[MAX_BATCH];
    size_t indices[MAX_BATCH];

    for (size_t next = 0; next < count;) {
        size_t taken = 0;
        size_t bytes = 0;
        for (; next < count && taken < MAX_BATCH && bytes < MAX_REQUEST_BYTES / 2; next++) {
            if (!check_problem(problems[next], error)) {
                call->callback(call->context, next, client_report(error), NULL);
                continue;
            }
            bytes += strlen(problems[next]);
            indices[taken] = next;
            part[taken++] = (char *)problems[next];
        }
        if (taken > 0 && !exchange(call, part, indices, taken, error))
            return false;
    }
    return true;
}

pretune_status pretune_ask_batch(pretune_client *client, const char *const *problems, size_t count,
                                 const pretune_request *request, pretune_callback *callback,
                                 void *context)
{
    struct call call = {.client = client, .callback = callback, .context = context};
    struct error error = {STATUS_INVALID, "the client, the problems or the callback is NULL"};

    if (client && callback && (problems || count == 0) && set_up(&call, request, &error) &&
        ask_in_parts(&call, problems, count, &error))
        return PRETUNE_OK;
    return client_report(&error);
}

struct single {
    pretune_status status;
    pretune_answer *answer;
};

static void keep_single(void *context, size_t index, pretune_status status, pretune_answer *answer)
{
    (void)index;
    *(struct single *)context = (struct single){status, answer};
}

pretune_status pretune_ask(pretune_client *client, const char *problem,
                           const pretune_request *request, pretune_answer **answer)
{
    struct single result = {0};

    if (!answer)
        return client_report(&(struct error){STATUS_INVALID, "the answer argument is NULL"});
    pretune_status status = pretune_ask_batch(client, &problem, 1, request, keep_single, &result);
    *answer = result.answer;
    return status == PRETUNE_OK ? result.status : status;
}
