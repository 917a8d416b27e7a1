#include "client/cli/last/last_run.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/last/run_view.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#define FILE_NAME "last-run.json"
#define SAVING_MS 1000

/* Under sudo, HOME may be another user's, where root's folders would lock that user out. */
static bool has_foreign_home(void)
{
    const char *home = path_from_environment("HOME");
    struct stat status;

    return geteuid() == 0 && !path_from_environment("XDG_STATE_HOME") && home &&
           stat(home, &status) == 0 && status.st_uid != 0;
}

static bool path_of_file(char *path)
{
    return has_foreign_home() ? path_of_local_state(path, FILE_NAME)
                              : path_of_user_state(path, FILE_NAME);
}

/* ---- Saving ---- */

/* Unlike atomic_file.h, this does not wait for the disk, and always makes the file private. */
static bool replace_file(const char *path, const json_t *view)
{
    char temporary[PATH_MAX];
    int fd = path_format(temporary, "%s.XXXXXX", path) ? mkstemp(temporary) : -1;
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "w");
    bool is_written = stream && json_dumpf(view, stream, JSON_COMPACT) == 0;

    if (stream && fclose(stream) == 0 && is_written && rename(temporary, path) == 0)
        return true;
    if (fd >= 0)
        unlink(temporary);
    return false;
}

/* An older run's view is removed if it cannot be replaced, since it would pass for this run's. */
static void store(const json_t *view)
{
    char path[PATH_MAX];

    if (path_of_file(path) && path_make_own_folder(path, &(struct error){0}) &&
        !replace_file(path, view))
        unlink(path);
}

/* The child holds the pipe until it ends, and none of the job's outputs. */
void last_run_save(const struct run_counters *counters, char *const *command, int64_t duration_ms)
{
    int ends[2];

    if ((!counters->ranks && !counters->calls.processes) || pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDIN_FILENO);
        closefrom(STDIN_FILENO + 1);
        store(run_view_of(counters, command, duration_ms));
        _exit(0);
    }
    close(ends[1]);
    if (child > 0 && poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, SAVING_MS) > 0)
        waitpid(child, NULL, 0);
    close(ends[0]);
}

/* ---- Loading ---- */

/* The folder may be in /var/tmp, where another user could have put a file first. */
static FILE *open_own_file(const char *path, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;

    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        error_set(error, STATUS_FAILED,
                  "no run is recorded in %s; pretune run records one whose program uses cuDNN or "
                  "cuBLAS, when that ends",
                  path);
    else if (fd < 0)
        error_set(error, STATUS_FAILED, "cannot read %s: %m", path);
    if (fd < 0)
        return NULL;
    if (fstat(fd, &status) == 0 && status.st_uid == geteuid() && S_ISREG(status.st_mode))
        return must(fdopen(fd, "r"));
    error_set(error, STATUS_DENIED, "%s is not a file of yours; remove it", path);
    close(fd);
    return NULL;
}

static bool is_view(json_t *view)
{
    json_t *lines = json_object_get(view, "lines");

    for (size_t i = 0; i < json_array_size(lines); i++)
        if (json_unpack_ex(json_array_get(lines, i), NULL, JSON_VALIDATE_ONLY, "{ss sI ss ss}",
                           "problem", "calls", "state", "ran") != 0)
            return false;
    return json_unpack_ex(view, NULL, JSON_VALIDATE_ONLY, "{sI sI sI sI sI sI sI s[]}",
                          "ended_unix_ms", "duration_ms", "problems", "calls", "unlisted_calls",
                          "compared_calls", "line_count", "lines") == 0;
}

json_t *last_run_load(size_t most_lines, struct error *error)
{
    char path[PATH_MAX];

    error_set(error, STATUS_INVALID, "the path of HOME or XDG_STATE_HOME is too long");
    FILE *stream = path_of_file(path) ? open_own_file(path, error) : NULL;
    if (!stream)
        return NULL;
    json_t *view = json_loadf(stream, 0, NULL);
    fclose(stream);
    if (!is_view(view)) {
        error_set(error, STATUS_FAILED, "%s is damaged; the next run replaces it", path);
        json_decref(view);
        return NULL;
    }
    json_t *lines = json_object_get(view, "lines");
    while (json_array_size(lines) > most_lines)
        json_array_remove(lines, json_array_size(lines) - 1);
    return view;
}
