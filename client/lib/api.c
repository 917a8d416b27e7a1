/* Queries: one problem or a batch. */
#include <string.h>

#include "client/lib/answer.h"
#include "client/lib/call.h"
#include "proto/base/clock.h"
#include "proto/wire/message.h"

#define PLANS_AT_ONCE 128 /* the daemon holds only so many bytes that a client has not read */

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
    int64_t silent_ms = call_start_clock(call);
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
        int64_t before_ms = clock_coarse_ms();
        deliver(batch, indices[at], answer_from_response(response, error), error);
        if (--left == 0) {
            pool_return(&call->client->pool, connection);
            return true;
        }
        /* Time in the callback is not the daemon's. */
        silent_ms += silent_ms == NO_DEADLINE ? 0 : clock_coarse_ms() - before_ms;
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

    if (count > 1)
        call_offer_devices(batch->call);
    for (size_t next = 0; next < count;) {
        size_t taken = 0;
        size_t bytes = 0;
        for (; next < count && taken < most && bytes < MAX_REQUEST_BYTES / 2; next++) {
            if (!call_check_problem(problems[next], error)) {
                batch->callback(batch->context, next, client_report(error), NULL);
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

    return (call_has_choice(call) ? measure_each : ask_in_parts)(&batch, problems, count, error);
}

pretune_status pretune_ask_batch(pretune_client *client, const char *const *problems, size_t count,
                                 const pretune_request *request, pretune_callback *callback,
                                 void *context)
{
    struct call call;
    struct error error = {STATUS_INVALID, "the client, the problems or the callback is NULL"};

    if (client && callback && (problems || count == 0) &&
        call_set_up(&call, client, request, &error) &&
        call_ask(&call, problems, count, callback, context, &error))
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
