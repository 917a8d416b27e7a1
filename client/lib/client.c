#include "client/lib/client.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/base/paths.h"
#include "proto/base/sized_struct.h"
#include "proto/wire/message.h"

#define DEFAULT_TIMEOUT_MS 15000
#define CANCEL_CHECK_MS 40

static _Thread_local struct error last_error;

const char *pretune_error(void)
{
    return last_error.message;
}

pretune_status client_report(const struct error *error)
{
    last_error = *error;
    return (pretune_status)error->status;
}

static bool choose_libraries(pretune_client *client, const pretune_client_options *options,
                             struct error *error)
{
    bool by_path = options->cudnn_path || options->cublaslt_path;
    bool by_place = options->libs || options->python;

    client->names_libraries = by_path || by_place;
    if (by_path && (by_place || !options->cudnn_path || !options->cublaslt_path))
        return fail(error, STATUS_INVALID,
                    "give cudnn_path and cublaslt_path together, and without libs or python");
    if (by_path)
        return libraries_identify(options->cudnn_path, options->cublaslt_path, &client->libraries,
                                  error);
    return !by_place || libraries_choose(options->libs, options->python, &client->libraries, error);
}

static bool configure(pretune_client *client, const pretune_client_options *given,
                      struct error *error)
{
    pretune_client_options options;

    if (!sized_read(&options, sizeof options, given, error))
        return false;
    const char *path =
        options.socket_path ? options.socket_path : path_from_environment("PRETUNE_SOCKET");
    client->socket_path = path ? strdup(path) : NULL;
    if (path && !client->socket_path)
        return fail(error, STATUS_SHORTAGE, "out of memory");
    client->timeout_ms =
        options.timeout_ms ? (int64_t)MIN(options.timeout_ms, UINT32_MAX) : DEFAULT_TIMEOUT_MS;
    return choose_libraries(client, &options, error);
}

pretune_status pretune_client_open(const pretune_client_options *options, pretune_client **client)
{
    struct error error = {STATUS_SHORTAGE, "out of memory"};

    if (!client)
        return client_report(&(struct error){STATUS_INVALID, "the client argument is NULL"});
    *client = calloc(1, sizeof **client);
    if (*client && configure(*client, options, &error))
        return PRETUNE_OK;
    pretune_client_close(*client);
    *client = NULL;
    return client_report(&error);
}

void pretune_client_close(pretune_client *client)
{
    if (!client)
        return;
    connection_pool_drain(&client->pool);
    connection_pool_drain(&client->notify_pool);
    free(client->socket_path);
    free(client);
}

static Pretune__Response *receive(struct connection *connection, int64_t deadline_ms,
                                  struct error *error)
{
    Pretune__Response *response =
        stream_receive(&connection->stream, &pretune__response__descriptor, deadline_ms, error);

    if (!response)
        return NULL;
    if (response->position == 0 && response->status != STATUS_OK)
        error_set(error, response->status, "%s", response->message);
    else if (response->id != connection->last_id)
        error_set(error, STATUS_FAILED, "the daemon answered a request that was not made");
    else
        return response;
    message_free(response);
    return NULL;
}

static Pretune__Response *receive_unless_cancelled(struct connection *connection,
                                                   int64_t deadline_ms, struct error *error)
{
    if (!connection->cancel)
        return receive(connection, deadline_ms, error);
    while (!*connection->cancel) {
        int64_t until_ms = MIN(deadline_ms, clock_ms() + CANCEL_CHECK_MS);
        Pretune__Response *response = receive(connection, until_ms, error);
        if (response || error->status != STATUS_TIMEOUT || until_ms == deadline_ms ||
            clock_ms() < until_ms)
            return response;
    }
    error_set(error, STATUS_FAILED, "the call was cancelled");
    return NULL;
}

static bool send_request(const pretune_client *client, struct connection *connection,
                         Pretune__Request *request, struct error *error)
{
    request->version = PROTOCOL_VERSION;
    request->id = ++connection->last_id;
    return stream_send(&connection->stream, &request->base, clock_ms() + client->timeout_ms, error);
}

bool client_ping(pretune_client *client, struct error *error)
{
    struct connection *connection = connection_open(client->socket_path, client->timeout_ms, error);
    Pretune__PingRequest body = PRETUNE__PING_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    Pretune__Response *response = NULL;

    body.find_gpus = true;
    request.body_case = PRETUNE__REQUEST__BODY_PING;
    request.ping = &body;
    if (connection && send_request(client, connection, &request, error))
        response = receive(connection, clock_ms() + client->timeout_ms, error);
    if (!response) {
        connection_close(connection);
        return false;
    }
    message_free(response);
    connection_pool_return(&client->pool, connection);
    return true;
}

Pretune__Response *client_receive(pretune_client *client, struct connection *connection,
                                  int64_t deadline_ms, struct error *error)
{
    for (;;) {
        int64_t until_ms =
            client->pings ? MIN(deadline_ms, clock_ms() + client->timeout_ms) : deadline_ms;
        Pretune__Response *response = receive_unless_cancelled(connection, until_ms, error);
        if (response || error->status != STATUS_TIMEOUT || until_ms == deadline_ms ||
            !client_ping(client, error))
            return response;
        if (client->on_ping)
            client->on_ping();
    }
}

/* A daemon that closes a connection because of a limit says why first. That becomes the error. */
static void read_closing_reason(struct connection *connection, struct error *error)
{
    struct error reason;
    Pretune__Response *response = receive(connection, clock_ms() + 1, &reason);

    if (!response && (reason.status == STATUS_SHORTAGE || reason.status == STATUS_INVALID))
        *error = reason;
    message_free(response);
}

struct connection *client_send(pretune_client *client, Pretune__Request *request,
                               int64_t deadline_ms, const volatile int *cancel,
                               Pretune__Response **first, struct error *error)
{
    for (;;) {
        struct connection *connection =
            connection_pool_take(first ? &client->pool : &client->notify_pool);
        bool was_idle = connection;
        if (!connection)
            connection = connection_open(client->socket_path, client->timeout_ms, error);
        if (!connection)
            return NULL;
        connection->cancel = cancel;
        if (send_request(client, connection, request, error)) {
            if (!first || (*first = client_receive(client, connection, deadline_ms, error)))
                return connection;
        } else if (!was_idle && error->status == STATUS_NO_DAEMON) {
            read_closing_reason(connection, error);
        }
        connection_close(connection);
        if (!was_idle || error->status != STATUS_NO_DAEMON)
            return NULL;
    }
}

Pretune__Response *client_exchange(pretune_client *client, Pretune__Request *request,
                                   int64_t deadline_ms, const volatile int *cancel,
                                   struct error *error)
{
    Pretune__Response *response = NULL;
    struct connection *connection =
        client_send(client, request, deadline_ms, cancel, &response, error);

    if (connection)
        connection_pool_return(&client->pool, connection);
    return response;
}

bool client_notify(pretune_client *client, Pretune__Request *request, struct error *error)
{
    struct connection *connection = client_send(client, request, NO_DEADLINE, NULL, NULL, error);

    if (connection)
        connection_pool_return(&client->notify_pool, connection);
    return connection;
}

Pretune__Response *client_call(pretune_client *client, Pretune__Request *request,
                               Pretune__Response__BodyCase expected, struct error *error)
{
    return client_call_until(client, request, clock_ms() + client->timeout_ms, expected, error);
}

Pretune__Response *client_call_until(pretune_client *client, Pretune__Request *request,
                                     int64_t deadline_ms, Pretune__Response__BodyCase expected,
                                     struct error *error)
{
    return client_expect(client_exchange(client, request, deadline_ms, NULL, error), expected,
                         error);
}

Pretune__Response *client_expect(Pretune__Response *response, Pretune__Response__BodyCase expected,
                                 struct error *error)
{
    if (!response || response->body_case == expected)
        return response;
    message_free(response);
    error_set(error, STATUS_FAILED, "the daemon's response does not fit the request");
    return NULL;
}
