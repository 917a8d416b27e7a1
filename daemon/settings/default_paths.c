#include "daemon/settings/default_paths.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/intern.h"
#include "daemon/base/log.h"
#include "proto/base/paths.h"
#include "proto/wire/worker_link.h"

#define SYSTEM_DB "/var/lib/pretune/cache.db"
#define SYSTEM_CONFIG "/etc/pretune/pretune.conf"
#define MAX_LINKS 40

static char user_socket[PATH_MAX];
static char user_db[PATH_MAX];

static bool is_system_daemon(void)
{
    const struct passwd *account = getpwnam(SERVICE_ACCOUNT);

    return geteuid() == 0 || (account && account->pw_uid == geteuid());
}

const char *daemon_files_default_socket(void)
{
    if (is_system_daemon())
        return SYSTEM_SOCKET;
    path_of_user_socket(user_socket);
    return user_socket;
}

const char *daemon_files_default_config(bool on_demand)
{
    static char path[PATH_MAX];
    const char *folder = path_from_environment("XDG_CONFIG_HOME");
    const char *home = path_from_environment("HOME");

    if (is_system_daemon() && !on_demand)
        return SYSTEM_CONFIG;
    if (folder)
        path_format(path, "%s/pretune/pretune.conf", folder);
    else if (home)
        path_format(path, "%s/.config/pretune/pretune.conf", home);
    return folder || home ? path : NULL;
}

/* After su or in a container, HOME may be another user's. */
bool daemon_files_lacks_config(const char *path)
{
    return access(path, F_OK) != 0 && (errno != EACCES || strcmp(path, SYSTEM_CONFIG) != 0);
}

/* Found once, since an upgrade takes this program's own file away. */
const char *daemon_files_default_worker(void)
{
    static char path[PATH_MAX];

    return *path || path_beside_program(path, WORKER_PROGRAM) ? path : WORKER_PROGRAM;
}

static bool is_local_and_writable(const char *folder)
{
    return folder && access(folder, W_OK) == 0 && !path_network_of(folder);
}

void daemon_files_warn_of_network(const char *db_path)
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

/* A daemon that root starts on demand keeps off the service's database. */
static bool has_system_db(bool on_demand)
{
    if (on_demand)
        return geteuid() == 0 && !getpwnam(SERVICE_ACCOUNT) &&
               !path_from_environment("XDG_STATE_HOME");
    return is_system_daemon();
}

const char *daemon_files_local_db(void)
{
    static char path[PATH_MAX];

    path_format(path, "/var/tmp/pretune-%u/cache.db", geteuid());
    return path;
}

const char *daemon_files_default_db(bool on_demand)
{
    const char *state = path_from_environment("XDG_STATE_HOME");
    const char *home = path_from_environment("HOME");

    if (has_system_db(on_demand))
        return SYSTEM_DB;
    if (state)
        path_format(user_db, "%s/pretune/cache.db", state);
    else if (is_local_and_writable(home))
        path_format(user_db, "%s/.local/state/pretune/cache.db", home);
    else
        return daemon_files_local_db();
    return user_db;
}

bool daemon_files_make_default_folder(const char *path, struct error *error)
{
    return (strcmp(path, user_socket) != 0 && strcmp(path, user_db) != 0 &&
            strcmp(path, daemon_files_local_db()) != 0) ||
           path_make_own_folder(path, error);
}

/* Where nothing can be written and no lock is left, there is no writer to keep off. */
static bool take_lock(const char *path, bool is_db, struct error *error)
{
    const char *what = is_db ? "database" : "socket";
    char lock[PATH_MAX];

    path_format(lock, "%s.lock", path);
    int fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    int cause = errno;
    int mode = is_db && fd >= 0 ? LOCK_SH : LOCK_EX;
    if (fd < 0 && is_db && access(path, R_OK) == 0) {
        fd = open(lock, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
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
        error_set(error, STATUS_FAILED, "cannot lock %s: %m", lock);
    close(fd);
    return false;
}

bool daemon_files_claim_socket(const char *path, struct error *error)
{
    return path_make_parents(path, 0755, error) && take_lock(path, false, error);
}

/* A link may lead to a database that is yet to be made, and its daemons must meet there. */
const char *daemon_files_resolve(const char *path)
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

bool daemon_files_claim_db(const char *path, struct error *error)
{
    return path_make_parents(path, 0755, error) &&
           take_lock(daemon_files_resolve(path), true, error);
}

/* The mark is the lock's size, which takes no room on the disk. */
bool daemon_files_knows_db(const char *path)
{
    char lock[PATH_MAX];
    struct stat status;

    return path_format(lock, "%s.lock", path) && stat(lock, &status) == 0 && status.st_size > 0;
}

void daemon_files_mark_db(const char *path)
{
    char lock[PATH_MAX];

    if (path_format(lock, "%s.lock", path) && truncate(lock, 1) != 0)
        log_debug("cannot mark %s: %m", lock);
}
