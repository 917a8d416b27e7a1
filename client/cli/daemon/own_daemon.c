#include "client/cli/daemon/own_daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/base/cli.h"
#include "client/cli/daemon/daemon_control.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

#define PING_MS 2000
#define START_MS 15000
#define PAUSE_US 1000
#define LINGER_MS "600000"
#define MAX_WORDS 16 /* of the daemon's command */

pretune_client *own_daemon_find(const char *socket_path, struct error *error)
{
    pretune_client *client = cli_open_socket(socket_path, PING_MS);

    if (client_ping(client, error))
        return client;
    pretune_client_close(client);
    return NULL;
}

/* Says whether the daemon inherits the variable. It does not get CUDA_VISIBLE_DEVICES, because
 * later runs may use other GPUs and each names its own, unless that names a MIG instance, which can
 * be found in no other way. Nor does it get NOTIFY_SOCKET, with which it would report to systemd
 * for a service that this run is part of. */
static bool is_for_daemon(const char *variable)
{
    if (strstr(variable, "CUDA_VISIBLE_DEVICES=") == variable)
        return strstr(variable, "MIG-");
    return strstr(variable, "NOTIFY_SOCKET=") != variable;
}

/* The caller frees the array. */
static char **daemon_environment(void)
{
    char **variables = NULL;
    size_t count = 0;

    for (char **variable = environ; *variable; variable++)
        if (is_for_daemon(*variable))
            APPEND(variables, count) = *variable;
    APPEND(variables, count) = NULL;
    return variables;
}

/* Starts the daemon in a session of its own, or returns -1. It inherits none of our descriptors,
 * since a pipe that it held open would keep the pipe's reader waiting. */
static pid_t spawn(char **command, const char *log, struct error *error)
{
    char **variables = daemon_environment();
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t child;

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log,
                                     O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    int code = posix_spawn(&child, command[0], &actions, &attributes, command, variables);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    free(variables);
    if (code == 0)
        return child;
    error_set(error, STATUS_FAILED, "cannot start %s: %s", command[0], strerror(code));
    return -1;
}

/* `flags` ends with NULL. */
static pid_t start(const char *socket_path, const char *const *flags, const char *log,
                   struct error *error)
{
    char program[PATH_MAX];
    char *command[MAX_WORDS] = {program, "--socket", (char *)socket_path};

    path_beside_program(program, "pretuned");
    for (size_t count = 3; *flags && count < MAX_WORDS - 1; flags++)
        command[count++] = (char *)*flags;
    return spawn(command, log, error);
}

/* Makes the error from the last line of the daemon's log. */
static void explain_end(const char *log, struct error *error)
{
    FILE *file = fopen(log, "re");
    char line[512] = "";

    while (file && fgets(line, sizeof line, file))
        line[strcspn(line, "\n")] = '\0';
    if (file)
        fclose(file);
    error_set(error, STATUS_FAILED, "the daemon ended as it started: %s", line);
}

pretune_client *own_daemon_spawn(const char *socket_path, const char *const *flags,
                                 struct error *error)
{
    int64_t deadline_ms = clock_ms() + START_MS;
    char log[PATH_MAX];

    path_format(log, "%s.log", socket_path);
    pid_t child = start(socket_path, flags, log, error);
    for (; child > 0 && clock_ms() < deadline_ms; usleep(PAUSE_US)) {
        pretune_client *client = own_daemon_find(socket_path, error);
        if (client)
            return client;
        if (waitpid(child, NULL, WNOHANG) != 0) {
            explain_end(log, error);
            break;
        }
    }
    return NULL;
}

/* Puts the socket's path into `path`, and makes its folder. */
static bool make_folder(const char *given, char *path, struct error *error)
{
    if (given)
        return path_format(path, "%s", given) && path_make_parents(path, S_IRWXU, error);
    return path_of_user_socket(path) && path_make_own_folder(path, error);
}

/* Returns false if another process still holds the lock at the deadline. */
static bool await_lock(int fd, int64_t deadline_ms)
{
    for (; flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; usleep(PAUSE_US))
        if (clock_ms() >= deadline_ms)
            return false;
    return true;
}

static pretune_client *spawn_on_demand(const struct preload_options *options,
                                       const char *socket_path, struct error *error)
{
    char profile[PATH_MAX];
    char db[PATH_MAX];
    const char *flags[7] = {"--linger-ms", LINGER_MS};
    size_t count = 2;

    if (options->db && path_absolute(db, options->db)) {
        flags[count++] = "--db";
        flags[count++] = db;
    }
    if (options->device_profile && path_absolute(profile, options->device_profile)) {
        flags[count++] = "--device-profile";
        flags[count] = profile;
    }
    return own_daemon_spawn(socket_path, flags, error);
}

/* Sets `was_there` unless this call has started the daemon. */
static pretune_client *find_or_start(const struct options *options, const char *path,
                                     bool *was_there, struct error *error)
{
    char lock[PATH_MAX];
    int fd = path_format(lock, "%s.start", path)
                 ? open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR)
                 : -1;

    if (fd < 0) {
        error_set(error, STATUS_FAILED, "cannot write beside the socket %s: %m", path);
        return NULL;
    }
    await_lock(fd, clock_ms() + START_MS);
    pretune_client *client = own_daemon_find(path, error);
    *was_there = client;
    if (!client && error->status == STATUS_NO_DAEMON)
        client = spawn_on_demand(&options->preload, path, error);
    close(fd);
    return client;
}

/* Writes the one path that all names of the database give. The file need not exist yet. */
static bool resolve_database(const char *given, char *path)
{
    const char *slash = strrchr(given, '/');
    char folder[PATH_MAX];
    char real[PATH_MAX];

    if (realpath(given, path))
        return true;
    if (path_absolute(real, given) && path_beside(folder, real, ".") && realpath(folder, real))
        return path_format(path, "%s/%s", real, slash ? slash + 1 : given);
    return path_absolute(path, given);
}

static bool has_database(pretune_client *daemon, const char *given)
{
    char path[PATH_MAX];
    struct error ignored;

    if (!given)
        return true;
    Pretune__Response *response = daemon_control_status(daemon, false, &ignored);
    bool has =
        response && resolve_database(given, path) && strcmp(response->daemon->database, path) == 0;
    message_free(response);
    return has;
}

/* The name is short, since a socket's path is limited. Its hash covers the user's socket too, so
 * that each job of a scheduler still has a daemon of its own. */
static bool socket_of_database(const char *database, char *path)
{
    char user_socket[PATH_MAX];
    char real[PATH_MAX];
    char name[32];

    if (!path_of_user_socket(user_socket) || !resolve_database(database, real))
        return false;
    char *both = must_format("%s\n%s", user_socket, real);
    snprintf(name, sizeof name, "db-%012" PRIx64 ".sock", filter_hash(both) >> 16);
    free(both);
    return path_beside(path, user_socket, name);
}

static pretune_client *start_for_database(const struct options *options, struct error *error)
{
    char path[PATH_MAX];

    if (!socket_of_database(options->preload.db, path)) {
        error_set(error, STATUS_INVALID, "the path of --db is too long");
        return NULL;
    }
    return path_make_own_folder(path, error) ? find_or_start(options, path, &(bool){false}, error)
                                             : NULL;
}

static bool has_other_database(const char *socket_path, const char *database)
{
    pretune_client *client = database ? own_daemon_find(socket_path, &(struct error){0}) : NULL;
    bool has_other = client && !has_database(client, database);

    pretune_client_close(client);
    return has_other;
}

pretune_client *own_daemon_start(const struct options *options, const char *socket_path,
                                 struct error *error)
{
    char path[PATH_MAX];
    bool was_there = false;

    if (has_other_database(socket_path, options->preload.db))
        return start_for_database(options, error);
    pretune_client *client = make_folder(socket_path, path, error)
                                 ? find_or_start(options, path, &was_there, error)
                                 : NULL;

    if (!was_there || has_database(client, options->preload.db))
        return client;
    pretune_client_close(client);
    return start_for_database(options, error);
}

pretune_client *own_daemon_find_for(const struct options *options, const char *socket_path,
                                    struct error *error)
{
    const char *database = options->preload.db;
    pretune_client *client = own_daemon_find(socket_path, error);
    char path[PATH_MAX];

    if (!database || (client && has_database(client, database)))
        return client;
    if (client)
        error_set(error, STATUS_NO_DAEMON, "no daemon that answers has the database %s", database);
    pretune_client_close(client);
    return socket_of_database(database, path) ? own_daemon_find(path, &(struct error){0}) : NULL;
}

bool own_daemon_await_end(const char *socket_path)
{
    char lock[PATH_MAX];
    int fd = path_format(lock, "%s.lock", socket_path) ? open(lock, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return true;
    bool has_ended = await_lock(fd, clock_ms() + START_MS);
    close(fd);
    return has_ended;
}

bool own_daemon_revive(const struct options *options, const pretune_client *daemon)
{
    const char *path = daemon->socket_path;
    struct error error;

    if (!path || options->preload.no_daemon || strcmp(path, SYSTEM_SOCKET) == 0)
        return false;
    own_daemon_await_end(path);
    pretune_client *started = own_daemon_start(options, path, &error);
    bool is_up = started;
    pretune_client_close(started);
    return is_up;
}
