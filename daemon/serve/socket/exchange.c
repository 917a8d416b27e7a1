#include "daemon/serve/socket/exchange.h"

#include <utlist.h>

#include "daemon/serve/socket/credentials.h"
#include "proto/base/limits.h"
#include "proto/wire/message.h"

static size_t silent_exchanges;

void exchange_begin(struct exchange *exchange, struct connection *connection,
                    Pretune__Request *request)
{
    *exchange = (struct exchange){connection, request, connection->account,
                                  .bytes = connection->request_bytes};
    quotas_take(exchange->account, QUOTA_REQUEST_BYTES, exchange->bytes);
    DL_APPEND(connection->exchanges, exchange);
}

static void detach(struct exchange *exchange)
{
    if (exchange->connection)
        DL_DELETE(exchange->connection->exchanges, exchange);
    exchange->connection = NULL;
}

void exchange_silence(struct exchange *exchange)
{
    exchange->connection->was_silent = true;
    detach(exchange);
    exchange->is_silent = true;
    silent_exchanges++;
}

bool exchange_any_silent(void)
{
    return silent_exchanges > 0;
}

void exchange_end(struct exchange *exchange)
{
    if (!exchange->request)
        return;
    detach(exchange);
    silent_exchanges -= exchange->is_silent;
    quotas_return(exchange->account, QUOTA_REQUEST_BYTES, exchange->bytes);
    message_free(exchange->request);
    exchange->request = NULL;
}

bool exchange_may_change(const struct exchange *exchange, const char *what, struct error *error)
{
    if (!exchange->connection)
        return fail(error, STATUS_DENIED, "the client has left");
    return credentials_are_admin(&exchange->connection->channel, what, error);
}

void exchange_respond(const struct exchange *exchange, Pretune__Response *response)
{
    response->version = PROTOCOL_VERSION;
    response->id = exchange->request ? exchange->request->id : 0;
    if (exchange->connection)
        channel_send(&exchange->connection->channel, &response->base);
}

void exchange_refuse(const struct exchange *exchange, const struct error *error)
{
    Pretune__Response response = PRETUNE__RESPONSE__INIT;

    response.status = error->status;
    response.message = (char *)error->message;
    exchange_respond(exchange, &response);
}
