#include "client/cli/run/own_daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/base/cli.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#define PING_MS 2000
#define START_MS 15000
#define PAUSE_US 1000
#define LINGER_MS "600000"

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

static pid_t start(const struct preload_options *options, const char *socket_path, const char *log,
                   struct error *error)
{
    char program[PATH_MAX];
    char profile[PATH_MAX];
    char db[PATH_MAX];
    char *command[10] = {program, "--socket", (char *)socket_path, "--linger-ms", LINGER_MS};
    size_t count = 5;

    path_beside_program(program, "pretuned");
    if (options->db && path_absolute(db, options->db)) {
        command[count++] = "--db";
        command[count++] = db;
    }
    if (options->device_profile && path_absolute(profile, options->device_profile)) {
        command[count++] = "--device-profile";
        command[count] = profile;
    }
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

static pretune_client *start_and_await(const struct options *options, const char *socket_path,
                                       int64_t deadline_ms, struct error *error)
{
    char log[PATH_MAX];

    path_format(log, "%s.log", socket_path);
    pid_t child = start(&options->preload, socket_path, log, error);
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

static void await_lock(int fd, int64_t deadline_ms)
{
    while (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && clock_ms() < deadline_ms)
        usleep(PAUSE_US);
}

pretune_client *own_daemon_start(const struct options *options, const char *socket_path,
                                 struct error *error)
{
    int64_t deadline_ms = clock_ms() + START_MS;
    char path[PATH_MAX];
    char lock[PATH_MAX];

    if (!make_folder(socket_path, path, error) || !path_format(lock, "%s.start", path))
        return NULL;
    int fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (fd < 0) {
        error_set(error, STATUS_FAILED, "cannot write beside the socket %s: %m", path);
        return NULL;
    }
    await_lock(fd, deadline_ms);
    pretune_client *client = own_daemon_find(path, error);
    if (!client && error->status == STATUS_NO_DAEMON)
        client = start_and_await(options, path, deadline_ms, error);
    close(fd);
    return client;
}

/* The old daemon holds its socket's lock until it has closed the database, so this waits for that
 * lock first. */
bool own_daemon_revive(const struct options *options, const pretune_client *daemon)
{
    const char *path = daemon->socket_path;
    char lock[PATH_MAX];
    struct error error;

    if (!path || options->preload.no_daemon || strcmp(path, SYSTEM_SOCKET) == 0)
        return false;
    int fd = path_format(lock, "%s.lock", path) ? open(lock, O_RDONLY | O_CLOEXEC) : -1;
    await_lock(fd, clock_ms() + START_MS);
    close(fd);
    pretune_client *started = own_daemon_start(options, path, &error);
    bool is_up = started;
    pretune_client_close(started);
    return is_up;
}
