/* These are the functions of pretune.h that ask for problems and that pin or ban candidates. Each
 * makes one call (call.h) on the caller's thread, and keeps nothing. */
#include "client/lib/answer.h"
#include "client/lib/call.h"
#include "proto/wire/message.h"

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

pretune_status pretune_pin(pretune_client *client, const char *problem,
                           const pretune_request *request, pretune_answer **answer)
{
    struct error error;
    Pretune__Response *response = call_act_once(client, PRETUNE__ACTION__PIN, problem, request,
                                                PRETUNE__RESPONSE__BODY_ANSWER, &error);
    pretune_answer *pinned = response ? answer_from_response(response, &error) : NULL;
    pretune_status status = pinned ? PRETUNE_OK : client_report(&error);

    if (answer)
        *answer = pinned;
    else
        pretune_answer_free(pinned);
    return status;
}

static pretune_status change(pretune_client *client, Pretune__Action action, const char *problem,
                             const pretune_request *request, size_t *count)
{
    struct error error;
    Pretune__Response *response =
        call_act_once(client, action, problem, request, PRETUNE__RESPONSE__BODY_CHANGED, &error);

    if (count)
        *count = response ? response->changed->count : 0;
    if (!response)
        return client_report(&error);
    message_free(response);
    return PRETUNE_OK;
}

pretune_status pretune_unpin(pretune_client *client, const char *problem,
                             const pretune_request *request, size_t *count)
{
    return change(client, PRETUNE__ACTION__UNPIN, problem, request, count);
}

pretune_status pretune_ban(pretune_client *client, const char *problem,
                           const pretune_request *request, size_t *count)
{
    return change(client, PRETUNE__ACTION__BAN, problem, request, count);
}

pretune_status pretune_unban(pretune_client *client, const char *problem,
                             const pretune_request *request, size_t *count)
{
    return change(client, PRETUNE__ACTION__UNBAN, problem, request, count);
}
