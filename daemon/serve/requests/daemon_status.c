/* This file handles the requests that describe the daemon and that stop it. A description comes
 * from the daemon's memory alone, and waits for nothing but the inventory. */
#include "daemon/serve/requests/handlers.h"

#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/schedule/gpus/inventory.h"
#include "daemon/settings/settings.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/version.h"
#include "proto/wire/message.h"

struct status_request {
    struct exchange exchange;
    struct inventory_waiter waiter;
    bool is_admin;
};

static void add_gpus(Pretune__DaemonStatus *status)
{
    static const Pretune__LibrarySet none = PRETUNE__LIBRARY_SET__INIT;

    for (const struct device *device; (device = inventory_at(status->n_gpus));) {
        Pretune__Environment model = inventory_environment(device, &none);
        Pretune__GpuStatus gpu = PRETUNE__GPU_STATUS__INIT;
        gpu.model = &model;
        gpu.uuid = (char *)device->uuid;
        gpu.number = (char *)device->alias;
        gpu.memory_bytes = device->memory_bytes;
        APPEND(status->gpus, status->n_gpus) = must(message_copy(&gpu.base));
    }
}

static Pretune__ClientStatus *client_of(Pretune__DaemonStatus *status,
                                        const struct connection *connection)
{
    for (size_t i = 0; i < status->n_clients; i++)
        if (status->clients[i]->pid == connection->pid &&
            status->clients[i]->uid == connection->account->uid)
            return status->clients[i];
    Pretune__ClientStatus *client = NEW(Pretune__ClientStatus);
    pretune__client_status__init(client);
    client->pid = connection->pid;
    client->uid = connection->account->uid;
    APPEND(status->clients, status->n_clients) = client;
    return client;
}

static void add_clients(Pretune__DaemonStatus *status, const struct connection *asker,
                        bool is_admin)
{
    for (const struct connection *each = connection_first(); each; each = each->next) {
        if (each == asker || (each->pid != 0 && each->pid == asker->pid))
            continue;
        if (!is_admin && each->account != asker->account) {
            status->hidden_connections++;
            continue;
        }
        Pretune__ClientStatus *client = client_of(status, each);
        client->connections++;
        client->on_gpu |= each->presence.until_ms != 0;
    }
}

/* Returns a response with all but the GPUs, which the caller frees. */
static Pretune__Response *describe(const struct connection *asker, bool is_admin)
{
    Pretune__Response *response = NEW(Pretune__Response);
    Pretune__DaemonStatus *status = NEW(Pretune__DaemonStatus);
    char path[PATH_MAX];

    pretune__response__init(response);
    response->body_case = PRETUNE__RESPONSE__BODY_DAEMON;
    response->daemon = status;
    pretune__daemon_status__init(status);
    status->version = must_strdup(VERSION);
    status->pid = getpid();
    status->uid = geteuid();
    status->socket =
        must_strdup(path_absolute(path, settings.socket_path) ? path : settings.socket_path);
    status->database = must_strdup(realpath(settings.db_path, path) ? path : settings.db_path);
    status->linger_ms = settings.linger_ms;
    add_clients(status, asker, is_admin);
    return response;
}

static void end(struct exchange *exchange)
{
    struct status_request *asking = CONTAINER_OF(exchange, struct status_request, exchange);

    inventory_withdraw(&asking->waiter);
    quotas_return(exchange->account, QUOTA_ADMIN_REQUESTS, 1);
    exchange_end(exchange);
    free(asking);
}

static void on_inventory(struct inventory_waiter *waiter, const struct error *failure)
{
    struct status_request *asking = CONTAINER_OF(waiter, struct status_request, waiter);
    Pretune__Response *response = describe(asking->exchange.connection, asking->is_admin);

    add_gpus(response->daemon);
    if (failure)
        response->daemon->gpu_error = must_strdup(failure->message);
    exchange_respond(&asking->exchange, response);
    message_free(response);
    end(&asking->exchange);
}

void daemon_status_begin(struct connection *connection, Pretune__Request *request)
{
    struct status_request *asking = NEW(struct status_request);
    struct error error;

    quotas_take(connection->account, QUOTA_ADMIN_REQUESTS, 1);
    exchange_begin(&asking->exchange, connection, request);
    asking->exchange.on_abandoned = end;
    asking->waiter.on_known = on_inventory;
    asking->is_admin = exchange_may_change(&asking->exchange, "seeing other users", &error);
    if (!quotas_check(connection->account, QUOTA_ADMIN_REQUESTS, 0, &error)) {
        exchange_refuse(&asking->exchange, &error);
        end(&asking->exchange);
    } else if (request->status->find_gpus) {
        inventory_await(&asking->waiter);
    } else {
        on_inventory(&asking->waiter, NULL);
    }
}

void daemon_status_stop(struct connection *connection, Pretune__Request *request)
{
    struct exchange exchange = {connection, .request = request};
    struct error error;

    if (exchange_may_change(&exchange, "stopping the daemon", &error)) {
        Pretune__Response *response = describe(connection, true);
        log_info("uid %u stops the daemon", connection->account->uid);
        exchange_respond(&exchange, response);
        message_free(response);
        uv_stop(uv_default_loop());
    } else {
        exchange_refuse(&exchange, &error);
    }
    message_free(request);
}
