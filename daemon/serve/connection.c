#include "daemon/serve/connection.h"

#include <sys/param.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/cache/counts.h"
#include "daemon/schedule/inventory.h"
#include "daemon/serve/action.h"
#include "daemon/serve/identify.h"
#include "daemon/serve/query.h"
#include "daemon/serve/upkeep.h"
#include "daemon/serve/upload.h"
#include "proto/limits.h"
#include "proto/memory.h"

#define REST_MS 20

struct connection {
    struct channel channel;
    uid_t peer;
    bool was_silent; /* its last request */
    bool rests;
    struct exchange *exchanges;
    struct connection *prev, *next;
};

static struct connection *connections;
static uv_timer_t rest_timer;

static void answer_ping(struct connection *connection, Pretune__Request *request)
{
    Pretune__Response response = PRETUNE__RESPONSE__INIT;

    exchange_respond(&(struct exchange){connection, .request = request}, &response);
    if (request->ping->find_gpus)
        inventory_look();
    message_free(request);
}

static void count_reasons(struct connection *connection, Pretune__Request *request)
{
    (void)connection;
    for (size_t i = 0; i < request->stepped_aside->n_reasons; i++) {
        const Pretune__ReasonCount *reason = request->stepped_aside->reasons[i];
        counts_stepped_aside(reason->reason, (uint32_t)MIN(reason->count, UINT32_MAX));
    }
    message_free(request);
}

/* Each takes the request. */
static void (*const handlers[])(struct connection *connection, Pretune__Request *request) = {
    [PRETUNE__REQUEST__BODY_QUERY] = query_begin,
    [PRETUNE__REQUEST__BODY_STATS] = upkeep_begin,
    [PRETUNE__REQUEST__BODY_LIST] = upkeep_begin,
    [PRETUNE__REQUEST__BODY_CLEAR] = upkeep_begin,
    [PRETUNE__REQUEST__BODY_MISSED] = upkeep_begin,
    [PRETUNE__REQUEST__BODY_DIGEST] = upkeep_begin,
    [PRETUNE__REQUEST__BODY_PING] = answer_ping,
    [PRETUNE__REQUEST__BODY_ACTION] = action_begin,
    [PRETUNE__REQUEST__BODY_EXPORT_PAGE] = upkeep_begin,
    [PRETUNE__REQUEST__BODY_IMPORT_PIECE] = upload_take,
    [PRETUNE__REQUEST__BODY_STEPPED_ASIDE] = count_reasons,
    [PRETUNE__REQUEST__BODY_IDENTIFY] = identify_begin,
};

void exchange_begin(struct exchange *exchange, struct connection *connection,
                    Pretune__Request *request)
{
    *exchange = (struct exchange){connection, request, .peer = connection->peer};
    DL_APPEND(connection->exchanges, exchange);
}

void exchange_part(struct exchange *exchange)
{
    if (exchange->connection)
        DL_DELETE(exchange->connection->exchanges, exchange);
    exchange->connection = NULL;
}

void exchange_end(struct exchange *exchange)
{
    exchange_part(exchange);
    message_free(exchange->request);
    exchange->request = NULL;
}

bool exchange_may_change(const struct exchange *exchange, const char *what, struct error *error)
{
    return exchange->peer == 0 || exchange->peer == geteuid() ||
           fail(error, STATUS_DENIED, "%s is only for root and the daemon's own user", what);
}

void exchange_respond(const struct exchange *exchange, Pretune__Response *response)
{
    response->version = PROTOCOL_VERSION;
    response->id = exchange->request ? exchange->request->id : 0;
    if (exchange->connection)
        channel_send(&exchange->connection->channel, &response->base);
}

void exchange_refuse(const struct exchange *exchange, uint32_t position, const struct error *error)
{
    Pretune__Response response = PRETUNE__RESPONSE__INIT;

    response.status = error->status;
    response.message = (char *)error->message;
    response.position = position;
    exchange_respond(exchange, &response);
}

static void on_message(struct channel *channel, ProtobufCMessage *message)
{
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);
    Pretune__Request *request = (Pretune__Request *)message;
    struct error error;

    connection->was_silent =
        request->body_case == PRETUNE__REQUEST__BODY_QUERY && query_is_silent(request->query);
    if (request->version != PROTOCOL_VERSION) {
        error_set(&error, STATUS_BAD_VERSION,
                  "the request is of protocol version %u, and this daemon speaks %d",
                  request->version, PROTOCOL_VERSION);
    } else if (request->body_case >= COUNT_OF(handlers) || !handlers[request->body_case]) {
        error_set(&error, STATUS_BAD_VERSION, "this daemon does not know that kind of request");
    } else {
        handlers[request->body_case](connection, request);
        return;
    }
    exchange_refuse(&(struct exchange){connection, .request = request}, 0, &error);
    message_free(request);
}

static void end_rests(uv_timer_t *timer)
{
    uv_timer_stop(timer);
    for (struct connection *connection = connections; connection; connection = connection->next) {
        if (connection->rests)
            channel_start(&connection->channel);
        connection->rests = false;
    }
}

/* Silent lookups come in streams, and waking the daemon is most of what each costs its sender. */
static void on_drained(struct channel *channel)
{
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);

    if (!connection->was_silent || connection->exchanges)
        return;
    connection->rests = true;
    channel_stop(channel);
    if (!rest_timer.loop)
        uv_timer_init(uv_default_loop(), &rest_timer);
    if (!uv_is_active((uv_handle_t *)&rest_timer))
        uv_timer_start(&rest_timer, end_rests, REST_MS, 0);
}

static void on_end(struct channel *channel, const struct error *error)
{
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);

    if (error)
        exchange_refuse(&(struct exchange){.connection = connection}, 0, error);
    while (connection->exchanges) {
        struct exchange *exchange = connection->exchanges;
        DL_DELETE(connection->exchanges, exchange);
        exchange->connection = NULL;
        if (exchange->on_abandoned)
            exchange->on_abandoned(exchange);
    }
}

static void on_closed(struct channel *channel)
{
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);

    DL_DELETE(connections, connection);
    free(connection);
}

static bool read_peer(struct connection *connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    uv_os_fd_t fd;

    if (uv_fileno((uv_handle_t *)&connection->channel.pipe, &fd) != 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    connection->peer = peer.uid;
    return true;
}

void connection_accept(uv_stream_t *listener)
{
    static const struct channel_kind kind = {&pretune__request__descriptor,
                                             MAX_REQUEST_BYTES,
                                             on_message,
                                             on_end,
                                             on_closed,
                                             on_drained};
    struct connection *connection = NEW(struct connection);

    /* It may have come for what a program has just missed. */
    if (uv_is_active((uv_handle_t *)&rest_timer))
        end_rests(&rest_timer);
    channel_init(&connection->channel, &kind);
    DL_APPEND(connections, connection);
    if (uv_accept(listener, (uv_stream_t *)&connection->channel.pipe) == 0 && read_peer(connection))
        channel_start(&connection->channel);
    else
        channel_close(&connection->channel);
}

bool connection_any_open(void)
{
    return connections;
}

void connection_close_all(void)
{
    for (struct connection *connection = connections; connection; connection = connection->next) {
        on_end(&connection->channel, NULL);
        channel_close(&connection->channel);
    }
}
