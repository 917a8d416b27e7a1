#include "daemon/base/daemon_locks.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/intern.h"
#include "daemon/base/log.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#define MAX_LINKS 40

static const char *lock_path_of(const char *path)
{
    return intern_take(must_format("%s.lock", path));
}

static int open_lock(const char *path, int flags)
{
    return open(lock_path_of(path), flags | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
}

/* A readable database whose lock cannot be written is locked exclusively through a read-only
 * descriptor. If it has no lock file, no daemon is writing it, and it needs no lock. */
static bool take_lock(const char *path, bool is_db, struct error *error)
{
    const char *what = is_db ? "database" : "socket";
    int fd = open_lock(path, O_RDWR | O_CREAT);
    int cause = errno;
    int mode = is_db && fd >= 0 ? LOCK_SH : LOCK_EX;

    if (fd < 0 && is_db && access(path, R_OK) == 0) {
        fd = open_lock(path, O_RDONLY);
        if (fd < 0 && errno == ENOENT)
            return true;
    }
    if (fd < 0)
        return fail(error, STATUS_FAILED, "cannot write beside the %s %s: %s", what, path,
                    strerror(cause));
    if (flock(fd, mode | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        error_set(error, STATUS_SHORTAGE, "another pretuned is using the %s %s%s", what, path,
                  mode == LOCK_SH ? " and cannot share it, as an earlier version cannot; stop that "
                                    "one, or wait until it has ended"
                                  : "");
    else
        error_set(error, STATUS_FAILED, "cannot lock %s.lock: %m", path);
    close(fd);
    return false;
}

bool daemon_locks_claim_socket(const char *path, struct error *error)
{
    return path_make_parents(path, 0755, error) && take_lock(path, false, error);
}

/* realpath() fails for a link to a database that does not exist yet. Such a link is followed by
 * hand, so that all daemons of that database take the same lock. */
static const char *follow_links(const char *path)
{
    char followed[PATH_MAX];
    char target[PATH_MAX];
    char *real = realpath(path, NULL);
    ssize_t length;

    if (real)
        return intern_take(real);
    for (int i = 0; i < MAX_LINKS && (length = readlink(path, target, sizeof target - 1)) > 0;
         i++) {
        target[length] = '\0';
        path = intern(*target != '/' && path_beside(followed, path, target) ? followed : target);
    }
    return path;
}

const char *daemon_locks_claim_db(const char *path, struct error *error)
{
    if (!path_make_parents(path, 0755, error))
        return NULL;
    path = follow_links(path);
    return take_lock(path, true, error) ? path : NULL;
}

int daemon_locks_try_exclusive(const char *db_path)
{
    int fd = open_lock(db_path, O_RDWR | O_CREAT);

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    close(fd);
    return -1;
}

bool daemon_locks_db_is_marked(const char *db_path)
{
    struct stat status;

    return stat(lock_path_of(db_path), &status) == 0 && status.st_size > 0;
}

void daemon_locks_mark_db(const char *db_path)
{
    if (truncate(lock_path_of(db_path), 1) != 0)
        log_debug("cannot mark %s.lock: %m", db_path);
}

void daemon_locks_warn_of_network(const char *db_path)
{
    char path[PATH_MAX];
    char *existing = path;

    path_format(path, "%s", db_path);
    while (access(existing, F_OK) != 0 && strlen(existing) > 1)
        existing = dirname(existing);
    const char *network = path_network_of(existing);
    if (network)
        log_warning("the database %s is on %s, where SQLite can lock up or lose data; keep it on a "
                    "local disk, and share results as bundles or through a tier",
                    db_path, network);
}
