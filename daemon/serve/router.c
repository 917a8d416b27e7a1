#include "daemon/serve/router.h"

#include <sys/param.h>

#include "daemon/cache/counts.h"
#include "daemon/serve/requests/handlers.h"
#include "daemon/serve/requests/library_folders.h"
#include "daemon/settings/invocation.h"
#include "proto/base/limits.h"
#include "proto/wire/message.h"

static void answer_ping(struct connection *connection, Pretune__Request *request)
{
    Pretune__Response response = PRETUNE__RESPONSE__INIT;

    exchange_respond(&(struct exchange){connection, .request = request}, &response);
    if (request->ping->find_gpus && !invocation.is_passive)
        inventory_probe();
    message_free(request);
}

static void count_stepped_aside(struct connection *connection, Pretune__Request *request)
{
    (void)connection;
    for (size_t i = 0; i < request->stepped_aside->n_reasons; i++) {
        const Pretune__ReasonCount *reason = request->stepped_aside->reasons[i];
        counts_stepped_aside(reason->reason, (uint32_t)MIN(reason->count, UINT32_MAX));
    }
    for (size_t i = 0; i < request->stepped_aside->n_gains; i++)
        counts_time_gained(request->stepped_aside->environment, request->stepped_aside->gains[i]);
    message_free(request);
}

static request_handler *const handlers[] = {
    [PRETUNE__REQUEST__BODY_QUERY] = query_begin,
    [PRETUNE__REQUEST__BODY_STATS] = admin_begin,
    [PRETUNE__REQUEST__BODY_LIST] = admin_begin,
    [PRETUNE__REQUEST__BODY_CLEAR] = admin_begin,
    [PRETUNE__REQUEST__BODY_MISSED] = admin_begin,
    [PRETUNE__REQUEST__BODY_DIGEST] = admin_begin,
    [PRETUNE__REQUEST__BODY_PING] = answer_ping,
    [PRETUNE__REQUEST__BODY_ACTION] = action_request_begin,
    [PRETUNE__REQUEST__BODY_EXPORT_PAGE] = admin_begin,
    [PRETUNE__REQUEST__BODY_IMPORT_PIECE] = upload_take,
    [PRETUNE__REQUEST__BODY_STEPPED_ASIDE] = count_stepped_aside,
    [PRETUNE__REQUEST__BODY_IDENTIFY] = identify_begin,
    [PRETUNE__REQUEST__BODY_LIBRARIES] = library_folders_begin,
    [PRETUNE__REQUEST__BODY_KEEP] = program_results_begin,
    [PRETUNE__REQUEST__BODY_PRESENCE] = presence_request_begin,
    [PRETUNE__REQUEST__BODY_STATUS] = daemon_status_begin,
    [PRETUNE__REQUEST__BODY_STOP] = daemon_status_stop,
    [PRETUNE__REQUEST__BODY_CLEAR_SELECTED] = admin_begin,
};

static bool check_request(const struct connection *connection, const Pretune__Request *request,
                          struct error *error)
{
    if (request->version != PROTOCOL_VERSION)
        return fail(error, STATUS_BAD_VERSION,
                    "the request is of protocol version %u, and this daemon speaks %d",
                    request->version, PROTOCOL_VERSION);
    if (request->body_case >= COUNT_OF(handlers) || !handlers[request->body_case])
        return fail(error, STATUS_BAD_VERSION, "this daemon does not know that kind of request");
    return quotas_check(connection->account, QUOTA_REQUEST_BYTES, connection->request_bytes, error);
}

void router_handle(struct connection *connection, Pretune__Request *request)
{
    struct error error;

    /* Imports have a limit of their own. */
    if (request->body_case == PRETUNE__REQUEST__BODY_IMPORT_PIECE)
        connection->request_bytes = 0;
    if (check_request(connection, request, &error)) {
        handlers[request->body_case](connection, request);
    } else {
        exchange_refuse(&(struct exchange){connection, .request = request}, &error);
        message_free(request);
    }
}
