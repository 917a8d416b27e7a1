#include "daemon/serve/socket/connection.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/cache/counts.h"
#include "daemon/schedule/gpus/inventory.h"
#include "daemon/serve/requests/action/action.h"
#include "daemon/serve/requests/admin.h"
#include "daemon/serve/requests/arrival.h"
#include "daemon/serve/requests/identify.h"
#include "daemon/serve/requests/library_folders.h"
#include "daemon/serve/requests/program_results.h"
#include "daemon/serve/requests/query.h"
#include "daemon/serve/requests/upload.h"
#include "daemon/serve/socket/connection_limits.h"
#include "daemon/serve/socket/credentials.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

#define REST_MS 20
#define QUIET_MS 10000 /* between warnings */

static struct connection *connections;
static uint64_t request_count;
static size_t silent_exchanges;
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
    for (size_t i = 0; i < request->stepped_aside->n_gains; i++)
        counts_time_gained(request->stepped_aside->environment, request->stepped_aside->gains[i]);
    message_free(request);
}

/* Each takes the request. */
static void (*const handlers[])(struct connection *connection, Pretune__Request *request) = {
    [PRETUNE__REQUEST__BODY_QUERY] = query_begin,
    [PRETUNE__REQUEST__BODY_STATS] = admin_begin,
    [PRETUNE__REQUEST__BODY_LIST] = admin_begin,
    [PRETUNE__REQUEST__BODY_CLEAR] = admin_begin,
    [PRETUNE__REQUEST__BODY_MISSED] = admin_begin,
    [PRETUNE__REQUEST__BODY_DIGEST] = admin_begin,
    [PRETUNE__REQUEST__BODY_PING] = answer_ping,
    [PRETUNE__REQUEST__BODY_ACTION] = action_begin,
    [PRETUNE__REQUEST__BODY_EXPORT_PAGE] = admin_begin,
    [PRETUNE__REQUEST__BODY_IMPORT_PIECE] = upload_take,
    [PRETUNE__REQUEST__BODY_STEPPED_ASIDE] = count_reasons,
    [PRETUNE__REQUEST__BODY_IDENTIFY] = identify_begin,
    [PRETUNE__REQUEST__BODY_LIBRARIES] = library_folders_begin,
    [PRETUNE__REQUEST__BODY_KEEP] = program_results_begin,
    [PRETUNE__REQUEST__BODY_PRESENCE] = arrival_begin,
};

void exchange_begin(struct exchange *exchange, struct connection *connection,
                    Pretune__Request *request)
{
    *exchange = (struct exchange){connection, request, connection->account,
                                  .bytes = connection->request_bytes};
    quotas_take(exchange->account, QUOTA_REQUEST_BYTES, exchange->bytes);
    DL_APPEND(connection->exchanges, exchange);
}

static void part(struct exchange *exchange)
{
    if (exchange->connection)
        DL_DELETE(exchange->connection->exchanges, exchange);
    exchange->connection = NULL;
}

void exchange_silence(struct exchange *exchange)
{
    part(exchange);
    exchange->is_silent = true;
    silent_exchanges++;
}

void exchange_end(struct exchange *exchange)
{
    if (!exchange->request)
        return;
    part(exchange);
    silent_exchanges -= exchange->is_silent;
    quotas_return(exchange->account, QUOTA_REQUEST_BYTES, exchange->bytes);
    message_free(exchange->request);
    exchange->request = NULL;
}

static int descriptor_of(const struct connection *connection)
{
    uv_os_fd_t fd = -1;

    if (connection)
        uv_fileno((const uv_handle_t *)&connection->channel.pipe, &fd);
    return fd;
}

bool exchange_may_change(const struct exchange *exchange, const char *what, struct error *error)
{
    return credentials_are_admin(descriptor_of(exchange->connection), what, error);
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

static bool on_frame(struct channel *channel, struct wire frame, struct error *error)
{
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);

    connection->last_request = ++request_count;
    connection->was_silent = false;
    Pretune__Request *request =
        message_unpack(&pretune__request__descriptor, frame, MAX_REQUEST_FIELDS, error);
    if (!request)
        return false;
    /* Imports have a limit of their own. */
    connection->request_bytes =
        request->body_case == PRETUNE__REQUEST__BODY_IMPORT_PIECE ? 0 : wire_length(frame);
    connection->was_silent =
        request->body_case == PRETUNE__REQUEST__BODY_KEEP ||
        (request->body_case == PRETUNE__REQUEST__BODY_QUERY && query_is_silent(request->query));
    if (check_request(connection, request, error)) {
        handlers[request->body_case](connection, request);
    } else {
        exchange_refuse(&(struct exchange){connection, .request = request}, 0, error);
        message_free(request);
    }
    return true;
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

    DL_DELETE(connections, connection);
    presence_end(&connection->presence);
    quotas_return(connection->account, QUOTA_CONNECTIONS, 1);
    quotas_return(connection->account, QUOTA_BUFFER_BYTES, connection->buffer_bytes);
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
    free(CONTAINER_OF(channel, struct connection, channel));
}

static void thin_out(void)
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
    thin_out();
}

void connection_read_all(void)
{
    if (uv_is_active((uv_handle_t *)&rest_timer))
        end_rests(&rest_timer);
}

bool connection_is_all_handled(void)
{
    return silent_exchanges == 0;
}

void connection_accept(uv_stream_t *listener)
{
    static const struct channel_kind kind = {MAX_REQUEST_BYTES, on_frame,   on_end,
                                             on_closed,         on_drained, on_resized};
    struct connection *connection = NEW(struct connection);
    uid_t peer;

    /* It may have come for what a program has just missed. */
    connection_read_all();
    channel_init(&connection->channel, &kind);
    if (uv_accept(listener, (uv_stream_t *)&connection->channel.pipe) != 0 ||
        !credentials_read_uid(descriptor_of(connection), &peer)) {
        channel_close(&connection->channel);
        return;
    }
    connection->account = quotas_account(peer);
    connection->last_request = ++request_count;
    quotas_take(connection->account, QUOTA_CONNECTIONS, 1);
    DL_APPEND(connections, connection);
    channel_start(&connection->channel);
    thin_out();
}

bool connection_any_open(void)
{
    return connections;
}

void connection_close_all(void)
{
    while (connections)
        channel_end(&connections->channel, NULL);
}
