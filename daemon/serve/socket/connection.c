#include "daemon/serve/socket/connection.h"

#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/serve/socket/connection_limits.h"
#include "daemon/serve/socket/credentials.h"
#include "daemon/serve/socket/exchange.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

#define PAUSE_MS 20
#define QUIET_MS 10000 /* between warnings */

static struct connection *connections;
static uint64_t request_count;
static uv_timer_t pause_timer;

static bool on_frame(struct channel *channel, struct wire frame, struct error *error)
{
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);

    connection->last_request = ++request_count;
    connection->was_silent = false;
    Pretune__Request *request =
        message_unpack(&pretune__request__descriptor, frame, MAX_REQUEST_FIELDS, error);
    if (!request)
        return false;
    connection->request_bytes = wire_length(frame);
    connection->handler(connection, request);
    return true;
}

static void end_pauses(uv_timer_t *timer)
{
    uv_timer_stop(timer);
    for (struct connection *connection = connections; connection; connection = connection->next) {
        if (connection->is_paused)
            channel_start(&connection->channel);
        connection->is_paused = false;
    }
}

/* Pauses the reading of a connection after a silent request. Silent lookups come in streams, and
 * waking the daemon is most of what each costs its sender. */
static void on_drained(struct channel *channel)
{
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);

    if (!connection->was_silent || connection->exchanges)
        return;
    connection->is_paused = true;
    channel_stop(channel);
    if (!pause_timer.loop)
        uv_timer_init(uv_default_loop(), &pause_timer);
    if (!uv_is_active((uv_handle_t *)&pause_timer))
        uv_timer_start(&pause_timer, end_pauses, PAUSE_MS, 0);
}

void connection_read_all(void)
{
    if (uv_is_active((uv_handle_t *)&pause_timer))
        end_pauses(&pause_timer);
}

static void enforce_limits(void)
{
    static uint64_t quiet_until_ms;
    struct error error;

    for (struct connection *excess;
         (excess = connection_limits_find_excess(connections, &error));) {
        if (uv_now(uv_default_loop()) >= quiet_until_ms) {
            quiet_until_ms = uv_now(uv_default_loop()) + QUIET_MS;
            log_warning("%s, who is uid %u", error.message, excess->account->uid);
        }
        channel_end(&excess->channel, &error);
    }
}

static void on_resized(struct channel *channel, size_t buffer_bytes)
{
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);

    if (buffer_bytes == connection->buffer_bytes)
        return;
    quotas_return(connection->account, QUOTA_BUFFER_BYTES, connection->buffer_bytes);
    quotas_take(connection->account, QUOTA_BUFFER_BYTES, buffer_bytes);
    connection->buffer_bytes = buffer_bytes;
    enforce_limits();
}

static void on_end(struct channel *channel, const struct error *error)
{
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);

    DL_DELETE(connections, connection);
    presence_end(&connection->presence);
    quotas_return(connection->account, QUOTA_CONNECTIONS, 1);
    quotas_return(connection->account, QUOTA_BUFFER_BYTES, connection->buffer_bytes);
    if (error)
        exchange_refuse(&(struct exchange){.connection = connection}, error);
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
    free(CONTAINER_OF(channel, struct connection, channel));
}

void connection_accept(uv_stream_t *listener, request_handler *handler)
{
    static const struct channel_kind kind = {MAX_REQUEST_BYTES, on_frame,   on_end,
                                             on_closed,         on_drained, on_resized};
    struct connection *connection = NEW(struct connection);
    struct ucred peer;

    /* The new client may have come for what a program has just missed, so that is read first. */
    connection_read_all();
    channel_init(&connection->channel, &kind);
    if (uv_accept(listener, (uv_stream_t *)&connection->channel.pipe) != 0 ||
        !credentials_read(&connection->channel, &peer)) {
        channel_close(&connection->channel);
        return;
    }
    connection->handler = handler;
    connection->pid = peer.pid;
    connection->account = quotas_account(peer.uid);
    connection->last_request = ++request_count;
    quotas_take(connection->account, QUOTA_CONNECTIONS, 1);
    DL_APPEND(connections, connection);
    channel_start(&connection->channel);
    enforce_limits();
}

const struct connection *connection_first(void)
{
    return connections;
}

void connection_close_all(void)
{
    while (connections)
        channel_end(&connections->channel, NULL);
}
