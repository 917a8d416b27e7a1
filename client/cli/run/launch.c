#include "client/cli/run/launch.h"

#include <fcntl.h>
#include <unistd.h>

#include "client/cli/daemon/own_daemon.h"
#include "client/lib/client.h"
#include "client/run/lock_file.h"
#include "client/run/variables.h"
#include "proto/base/memory.h"
#include "proto/base/output_path.h"
#include "proto/base/paths.h"

#define PRELOAD_FILE "libpretune-preload.so"

/* Keeps the program from a daemon with another database than --db names. Nothing can be made at
 * this path. */
#define NO_SOCKET "/dev/null/no-daemon"

static void set(struct launch *launch, const char *name, const char *value)
{
    launch->variables[launch->variable_count++] = (struct variable){name, must_strdup(value)};
}

static bool check_options(const struct preload_options *options, struct error *error)
{
    const char *disabled = path_from_environment(VARIABLE_DISABLE);
    uint32_t types;

    if ((options->no_wait || options->frozen || options->strict) &&
        (options->wait || options->wait_matmul))
        return fail(error, STATUS_INVALID,
                    "--wait and --wait-matmul do not go with --no-wait, --frozen or --strict");
    return !disabled || variables_read_types(disabled, &types, error) ||
           fail(error, STATUS_INVALID, VARIABLE_DISABLE ": %s", error->message);
}

/* Adds our preload to LD_PRELOAD after the user's own libraries, some of which must come first. */
static bool set_preload(struct launch *launch, struct error *error)
{
    const char *others = path_from_environment("LD_PRELOAD");
    char beside[PATH_MAX];
    char path[PATH_MAX];
    char *list;

    if (!path_beside_program(beside, "../lib/" PRELOAD_FILE) || !realpath(beside, path))
        return fail(error, STATUS_FAILED, "cannot find %s: %m", beside);
    if (strpbrk(path, " :"))
        return fail(error, STATUS_FAILED,
                    "LD_PRELOAD cannot hold %s; move pretune to a path with no space or colon",
                    path);
    if (others && strstr(others, PRELOAD_FILE))
        list = must_strdup(others);
    else
        list = must_format("%s%s%s", others ? others : "", others ? ":" : "", path);
    set(launch, "LD_PRELOAD", list);
    free(list);
    return true;
}

/* Creates the file if it is not there, and sets the variable to its path. The path is absolute,
 * since the program may change its working folder. */
static bool set_file(struct launch *launch, const char *variable, const char *given, int flags,
                     struct error *error)
{
    char path[PATH_MAX];

    if (!given)
        return true;
    int fd = open(given, flags | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0 || !path_absolute(path, given))
        return fail(error, STATUS_INVALID, "cannot write %s: %m", given);
    close(fd);
    set(launch, variable, path);
    return true;
}

static bool copy_file(const char *from, const char *to, struct error *error)
{
    FILE *source = fopen(from, "re");
    FILE *copy = fopen(to, "we");
    bool ok = source && copy;
    char block[BUFSIZ];

    for (size_t bytes; ok && (bytes = fread(block, 1, sizeof block, source)) > 0;)
        ok = fwrite(block, 1, bytes, copy) == bytes;
    if (source)
        fclose(source);
    return (copy && fclose(copy) == 0 && ok) ||
           fail(error, STATUS_FAILED, "cannot copy %s: %m", from);
}

/* A read-only lock file is replayed from a copy in the run's folder, so that the ranks can still
 * agree on the choices that it lacks. */
static bool set_lock(struct launch *launch, const char *given, const char *run_folder,
                     struct error *error)
{
    char copy[PATH_MAX];

    if (!given)
        return true;
    if (!lock_file_check(given, error))
        return false;
    if (run_folder && access(given, F_OK) == 0 && access(given, W_OK) != 0 &&
        path_format(copy, "%s/" RUN_CHOICES, run_folder))
        return copy_file(given, copy, error) &&
               set_file(launch, VARIABLE_LOCK, copy, O_RDONLY, error);
    return set_file(launch, VARIABLE_LOCK, given, O_RDONLY, error);
}

static void set_policy(struct launch *launch, const struct preload_options *options)
{
    if (options->no_wait || options->frozen || options->strict)
        set(launch, VARIABLE_WAIT, "0");
    if (options->wait)
        set(launch, VARIABLE_WAIT, options->wait);
    if (options->wait_matmul)
        set(launch, VARIABLE_WAIT_MATMUL, "1");
    if (options->frozen)
        set(launch, VARIABLE_FROZEN, "1");
    if (options->strict)
        set(launch, VARIABLE_STRICT, "1");
    if (options->quiet)
        set(launch, VARIABLE_QUIET, "1");
}

/* Finds a daemon, or starts one. It starts at the socket that the user named, unless that is the
 * system's, something else is there or the start fails; then it starts at the user's own socket. */
static void set_daemon(struct launch *launch)
{
    const struct options *options = launch->options;
    const char *named =
        options->socket_path ? options->socket_path : path_from_environment("PRETUNE_SOCKET");
    char path[PATH_MAX];
    struct error error;

    if (named && path_absolute(path, named))
        named = path;
    /* Under --cache-dir the default sockets are not tried, since the system's daemon would take no
     * bundle from a user. */
    if (named || !options->cache_dir || options->preload.no_daemon)
        launch->daemon = own_daemon_find_for(options, named, &error);
    if (!launch->daemon && !options->preload.no_daemon) {
        if (named && error.status == STATUS_NO_DAEMON && strcmp(named, SYSTEM_SOCKET) != 0)
            launch->daemon = own_daemon_start(options, named, &error);
        if (!launch->daemon)
            launch->daemon = own_daemon_start(options, NULL, &error);
        if (!launch->daemon)
            fprintf(stderr, "pretune: going on without a daemon: %s\n", error.message);
    }
    if (launch->daemon)
        named = launch->daemon->socket_path;
    else if (options->preload.db)
        named = NO_SOCKET;
    if (named)
        set(launch, "PRETUNE_SOCKET", named);
}

static bool check_outputs(const struct preload_options *options, struct error *error)
{
    const char *outputs[] = {options->lock, options->record, options->trace};

    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        if (outputs[i] && !output_path_check(outputs[i], error))
            return false;
    return true;
}

static bool check_files_differ(const struct preload_options *options, struct error *error)
{
    char lock[PATH_MAX];
    char other[PATH_MAX];
    const char *emptied[] = {options->record, options->trace};

    for (size_t i = 0; options->lock && i < COUNT_OF(emptied); i++)
        if (emptied[i] && realpath(options->lock, lock) && realpath(emptied[i], other) &&
            strcmp(lock, other) == 0)
            return fail(error, STATUS_INVALID,
                        "--record and --trace empty their files, and %s is the lock", other);
    return true;
}

bool launch_prepare(struct launch *launch, const struct options *options, const char *run_folder,
                    struct error *error)
{
    const struct preload_options *preload = &options->preload;

    *launch = (struct launch){.options = options};
    if (!check_options(preload, error) || !set_preload(launch, error) ||
        !check_outputs(preload, error) || !set_lock(launch, preload->lock, run_folder, error) ||
        !check_files_differ(preload, error) ||
        !set_file(launch, VARIABLE_RECORD, preload->record, O_WRONLY | O_TRUNC, error) ||
        !set_file(launch, VARIABLE_TRACE, preload->trace, O_WRONLY | O_TRUNC, error))
        return false;
    if (run_folder)
        set(launch, VARIABLE_RUN, run_folder);
    set_policy(launch, preload);
    set_daemon(launch);
    /* A daemon that has just started may have made its database at one of those paths. */
    return check_outputs(preload, error);
}

void launch_free(struct launch *launch)
{
    for (size_t i = 0; i < launch->variable_count; i++)
        free(launch->variables[i].value);
    pretune_client_close(launch->daemon);
    pretune_client_close(launch->own_daemon);
}
