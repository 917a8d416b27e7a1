#include "client/cli/daemon/temporary_daemon.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/base/bundle_transfer.h"
#include "client/cli/base/cli.h"
#include "client/cli/daemon/daemon_control.h"
#include "client/cli/daemon/own_daemon.h"
#include "proto/base/paths.h"
#include "proto/wire/message.h"

/* The daemon ends by itself if the remover is killed too. */
#define PASSIVE_FLAGS "--passive", "--linger-ms", "10000"

/* ---- Removing ---- */

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status;
    (void)type;
    (void)position;
    return remove(path);
}

/* The remover has a session of its own, so that Ctrl-C does not end it, and holds none of the
 * command's outputs open. */
static _Noreturn void remove_at_end(const struct temporary_daemon *daemon, int pipe_end)
{
    struct error ignored;

    setsid();
    dup2(pipe_end, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    (void)!read(STDIN_FILENO, &(char){0}, 1);
    if (daemon_control_stop(cli_open_socket(daemon->socket_path, 0), &ignored))
        own_daemon_await_end(daemon->socket_path);
    nftw(daemon->folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    _exit(0);
}

static bool make_folder(struct temporary_daemon *daemon, struct error *error)
{
    int ends[2];

    if (!path_make_temporary_folder(daemon->folder, "pretune-read", error))
        return false;
    path_format(daemon->socket_path, "%s/socket", daemon->folder);
    daemon->remover = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (daemon->remover < 0) {
        error_set(error, STATUS_FAILED, "cannot start a process: %m");
        rmdir(daemon->folder);
        return false;
    }
    if (daemon->remover == 0)
        remove_at_end(daemon, ends[0]);
    close(ends[0]);
    daemon->remover_pipe = ends[1];
    return true;
}

void temporary_daemon_end(struct temporary_daemon *daemon)
{
    pretune_client_close(daemon->client);
    if (daemon->remover <= 0)
        return;
    close(daemon->remover_pipe);
    waitpid(daemon->remover, NULL, 0);
}

/* ---- Starting ---- */

static bool start(struct temporary_daemon *daemon, const char *const *flags, struct error *error)
{
    daemon->client = own_daemon_spawn(daemon->socket_path, flags, error);
    return daemon->client;
}

static bool start_on_bundles(struct temporary_daemon *daemon, const char *given,
                             struct error *error)
{
    struct bundle_paths paths = {0};
    char database[PATH_MAX];
    bool ok =
        bundle_transfer_find(given, &paths, error) && make_folder(daemon, error) &&
        ((path_format(database, "%s/cache.db", daemon->folder) &&
          close(creat(database, S_IRUSR | S_IWUSR)) == 0) ||
         fail(error, STATUS_FAILED, "cannot write in %s: %m; set TMPDIR", daemon->folder)) &&
        start(daemon, (const char *[]){PASSIVE_FLAGS, "--db", database, "--db-size", "0", NULL},
              error);
    Pretune__Response *response =
        ok ? bundle_transfer_import(daemon->client, &paths, NULL, false, error) : NULL;

    ok = response;
    message_free(response);
    bundle_paths_free(&paths);
    return ok;
}

static bool start_on_database(struct temporary_daemon *daemon, const char *given,
                              struct error *error)
{
    char path[PATH_MAX];

    if (!realpath(given, path))
        return fail(error, STATUS_INVALID, "cannot open the database %s: %m", given);
    return make_folder(daemon, error) &&
           start(daemon, (const char *[]){PASSIVE_FLAGS, "--db", path, NULL}, error);
}

/* The daemon finds the user's database, since that depends on its config. */
static bool start_on_own_database(struct temporary_daemon *daemon, struct error *error)
{
    Pretune__Response *response =
        make_folder(daemon, error) && start(daemon, (const char *[]){PASSIVE_FLAGS, NULL}, error)
            ? daemon_control_status(daemon->client, false, error)
            : NULL;

    if (!response)
        return fail(error, STATUS_NO_DAEMON,
                    "no daemon is running, and reading your database failed: %s", error->message);
    fprintf(stderr, "pretune: no daemon is running, so this is read from %s\n",
            response->daemon->database);
    message_free(response);
    return true;
}

/* Says whether the absence of a daemon is itself the answer, as it is for a monitor. */
static bool is_about_running_daemon(const struct options *options)
{
    return options->socket_path || path_from_environment("PRETUNE_SOCKET") || options->prometheus ||
           options->watch || access(SYSTEM_SOCKET, F_OK) == 0;
}

bool temporary_daemon_provide(struct temporary_daemon *daemon, struct options *options,
                              struct error *error)
{
    const char *database = options->preload.db;
    bool ok = true;

    if (!options->bundle && !database && is_about_running_daemon(options))
        return true;
    if (options->bundle)
        ok = start_on_bundles(daemon, options->bundle, error);
    else if (!(daemon->client = own_daemon_find_for(options, options->socket_path, error)))
        ok = database ? start_on_database(daemon, database, error)
                      : error->status == STATUS_NO_DAEMON && start_on_own_database(daemon, error);
    if (ok)
        options->socket_path = daemon->client->socket_path;
    return ok;
}
