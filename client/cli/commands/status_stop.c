/* `pretune status` describes the daemon that the other commands would use, and `pretune stop` ends
 * a daemon. Neither starts one. */
#include <inttypes.h>
#include <pwd.h>

#include "client/cli/base/output.h"
#include "client/cli/base/time_text.h"
#include "client/cli/commands/commands.h"
#include "client/cli/daemon/daemon_control.h"
#include "client/cli/daemon/own_daemon.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"
#include "proto/wire/message.h"

static json_t *gpus_json(const Pretune__DaemonStatus *status)
{
    json_t *gpus = json_array();

    for (size_t i = 0; i < status->n_gpus; i++) {
        const Pretune__GpuStatus *gpu = status->gpus[i];
        json_array_append_new(
            gpus, json_pack("{so ss ss sI sb}", "name", output_path(gpu->model->gpu), "number",
                            gpu->number, "uuid", gpu->uuid, "memory_bytes",
                            (json_int_t)gpu->memory_bytes, "profile", gpu->model->profile));
    }
    return gpus;
}

static json_t *clients_json(const Pretune__DaemonStatus *status)
{
    json_t *clients = json_array();

    for (size_t i = 0; i < status->n_clients; i++) {
        const Pretune__ClientStatus *client = status->clients[i];
        json_array_append_new(clients,
                              json_pack("{si sI sI sb}", "pid", client->pid, "uid",
                                        (json_int_t)client->uid, "connections",
                                        (json_int_t)client->connections, "on_gpu", client->on_gpu));
    }
    return clients;
}

static json_t *daemon_json(const Pretune__DaemonStatus *status)
{
    return json_pack("{ss si sI so so sI}", "version", status->version, "pid", status->pid, "uid",
                     (json_int_t)status->uid, "socket", output_path(status->socket), "database",
                     output_path(status->database), "linger_ms", (json_int_t)status->linger_ms);
}

static uint64_t count_entries(const Pretune__Stats *stats)
{
    uint64_t count = 0;

    for (size_t i = 0; i < stats->n_types; i++)
        count += stats->types[i]->entries;
    return count;
}

static void print_json(const Pretune__DaemonStatus *status, const Pretune__Stats *stats)
{
    const Pretune__BacklogStats *backlog = stats->backlog;
    json_t *object = daemon_json(status);

    json_object_update_new(
        object,
        json_pack("{sI sI so so s{sI sI sI} sI so sI}", "entries", (json_int_t)count_entries(stats),
                  "database_bytes", (json_int_t)stats->database->bytes, "gpus", gpus_json(status),
                  "gpu_error", output_path(status->gpu_error), "backlog", "quick",
                  (json_int_t)backlog->quick, "exhaustive", (json_int_t)backlog->exhaustive,
                  "set_aside", (json_int_t)backlog->set_aside, "jobs_running",
                  (json_int_t)stats->jobs_running, "clients", clients_json(status),
                  "hidden_connections", (json_int_t)status->hidden_connections));
    output_json(object);
}

static void print_process(int pid, uid_t uid)
{
    const struct passwd *account = getpwuid(uid);

    if (pid)
        printf("pid %d of ", pid);
    else
        fputs("a container's processes of ", stdout);
    if (account)
        fputs(account->pw_name, stdout);
    else
        printf("uid %u", uid);
}

static void print_gpus(const Pretune__DaemonStatus *status)
{
    for (size_t i = 0; i < status->n_gpus; i++) {
        const Pretune__GpuStatus *gpu = status->gpus[i];
        printf("%-10s%s: %s, %s\n", i ? "" : "GPUs", gpu->number, gpu->model->gpu,
               gpu->model->profile ? "a device profile, on which nothing is timed"
                                   : text_size(gpu->memory_bytes).text);
    }
    if (status->n_gpus == 0)
        printf("GPUs      none: %s\n", status->gpu_error);
}

static void print_clients(const Pretune__DaemonStatus *status)
{
    for (size_t i = 0; i < status->n_clients; i++) {
        printf("%-10s", i ? "" : "Clients");
        print_process(status->clients[i]->pid, status->clients[i]->uid);
        puts(status->clients[i]->on_gpu ? ", running a program on a GPU" : "");
    }
    if (status->hidden_connections)
        printf("%-10sconnections of other users: %u\n", status->n_clients ? "" : "Clients",
               status->hidden_connections);
    else if (status->n_clients == 0)
        puts("Clients   none");
}

static void print_text(const Pretune__DaemonStatus *status, const Pretune__Stats *stats)
{
    const Pretune__BacklogStats *backlog = stats->backlog;
    uint64_t entries = count_entries(stats);

    printf("Daemon    version %s, ", status->version);
    print_process(status->pid, status->uid);
    if (status->linger_ms)
        printf("; it ends after %s without work",
               time_text_duration((double)status->linger_ms).text);
    printf("\nSocket    %s\nDatabase  %s, with %" PRIu64 " %s in %s\n", status->socket,
           status->database, entries, entries == 1 ? "entry" : "entries",
           text_size(stats->database->bytes).text);
    if (*stats->database->trouble)
        printf("          ERROR: %s\n", stats->database->trouble);
    print_gpus(status);
    printf("Backlog   %" PRIu64 " quick and %" PRIu64 " exhaustive searches", backlog->quick,
           backlog->exhaustive);
    if (backlog->set_aside)
        printf(", and %" PRIu64 " that wait for pretune warm --missed", backlog->set_aside);
    printf("\nTuning    %" PRIu64 " running, %" PRIu64 " held until a GPU is free\n",
           stats->jobs_running, stats->jobs_held);
    print_clients(status);
}

/* Returns a client with the usual timeout, or NULL. */
static pretune_client *find(const struct options *options, const char *socket_path,
                            struct error *error)
{
    pretune_client *found = own_daemon_find_for(options, socket_path, error);
    pretune_client *client = found ? cli_open_socket(found->socket_path, 0) : NULL;

    pretune_client_close(found);
    return client;
}

int command_status(const struct options *options)
{
    Pretune__StatsRequest body = PRETUNE__STATS_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct error error;
    pretune_client *client = find(options, options->socket_path, &error);
    Pretune__Response *described = client ? daemon_control_status(client, true, &error) : NULL;

    request.body_case = PRETUNE__REQUEST__BODY_STATS;
    request.stats = &body;
    Pretune__Response *counted =
        described ? client_call(client, &request, PRETUNE__RESPONSE__BODY_STATS, &error) : NULL;
    if (counted)
        (options->json ? print_json : print_text)(described->daemon, counted->stats);
    int code = counted ? EXIT_DONE : cli_fail(options, &error);
    message_free(counted);
    message_free(described);
    pretune_client_close(client);
    return code;
}

/* Unless a socket is named, the user's own daemon comes before the system's. */
static pretune_client *find_to_stop(const struct options *options, struct error *error)
{
    bool is_named = options->socket_path || path_from_environment("PRETUNE_SOCKET");
    char own[PATH_MAX];
    pretune_client *client =
        !is_named && path_of_user_socket(own) ? find(options, own, error) : NULL;

    return client ? client : find(options, options->socket_path, error);
}

int command_stop(const struct options *options)
{
    struct error error;
    pretune_client *client = find_to_stop(options, &error);
    Pretune__Response *response = client ? daemon_control_stop(client, &error) : NULL;
    const Pretune__DaemonStatus *status = response ? response->daemon : NULL;
    bool ok = status &&
              (own_daemon_await_end(client->socket_path ? client->socket_path : status->socket) ||
               fail(&error, STATUS_TIMEOUT, "the daemon at %s has not ended yet", status->socket));

    if (ok && options->json)
        output_json(daemon_json(status));
    else if (ok)
        printf("Stopped the daemon at %s. Its results and its backlog stay in %s\n", status->socket,
               status->database);
    message_free(response);
    pretune_client_close(client);
    return ok ? EXIT_DONE : cli_fail(options, &error);
}
