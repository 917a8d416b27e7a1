/* Pins and bans. */
#include "client/lib/answer.h"
#include "client/lib/call.h"
#include "proto/wire/message.h"

pretune_status pretune_pin(pretune_client *client, const char *problem,
                           const pretune_request *request, pretune_answer **answer)
{
    struct error error;
    Pretune__Response *response = client_act(client, PRETUNE__ACTION__PIN, problem, request,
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
        client_act(client, action, problem, request, PRETUNE__RESPONSE__BODY_CHANGED, &error);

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
