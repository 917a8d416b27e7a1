#include "daemon/places.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pwd.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "proto/paths.h"

#define SYSTEM_DB "/var/lib/pretune/cache.db"
#define LUSTRE_MAGIC 0x0bd00bd0
#define GPFS_MAGIC 0x47504653

static bool is_system_daemon(void)
{
    const struct passwd *account = getpwnam(SERVICE_ACCOUNT);

    return geteuid() == 0 || (account && account->pw_uid == geteuid());
}

static bool make_parents(const char *path, mode_t mode, struct error *error)
{
    char folder[PATH_MAX];

    if (!path_format(folder, "%s", path))
        return fail(error, STATUS_INVALID, "a path is too long");
    for (char *slash = folder; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(folder, F_OK) != 0 && mkdir(folder, mode) != 0 && errno != EEXIST)
            return fail(error, STATUS_FAILED, "cannot make the folder %s: %m", folder);
        *slash = '/';
    }
    return true;
}

/* A default folder may be in /tmp, where anyone could have made it first. */
static const char *in_own_folder(const char *path, struct error *error)
{
    char folder[PATH_MAX];
    struct stat status;

    if (!make_parents(path, S_IRWXU, error))
        return NULL;
    path_beside(folder, path, "");
    folder[strlen(folder) - 1] = '\0';
    if (lstat(folder, &status) == 0 && status.st_uid == geteuid())
        return path;
    error_set(error, STATUS_DENIED, "%s belongs to another user; name another place", folder);
    return NULL;
}

const char *places_default_socket(struct error *error)
{
    static char path[PATH_MAX];

    if (is_system_daemon())
        return SYSTEM_SOCKET;
    path_of_user_socket(path);
    return in_own_folder(path, error);
}

/* SQLite's write-ahead log needs shared memory, which network file systems do not give. */
static bool is_local_and_writable(const char *folder)
{
    static const unsigned networked[] = {NFS_SUPER_MAGIC,  SMB2_SUPER_MAGIC, CIFS_SUPER_MAGIC,
                                         CEPH_SUPER_MAGIC, LUSTRE_MAGIC,     GPFS_MAGIC};
    struct statfs filesystem;

    if (!folder || access(folder, W_OK) != 0 || statfs(folder, &filesystem) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(networked); i++)
        if ((unsigned)filesystem.f_type == networked[i])
            return false;
    return true;
}

const char *places_default_db(struct error *error)
{
    static char path[PATH_MAX];
    const char *state = path_from_environment("XDG_STATE_HOME");
    const char *home = path_from_environment("HOME");

    if (is_system_daemon())
        return SYSTEM_DB;
    if (state)
        path_format(path, "%s/pretune/cache.db", state);
    else if (is_local_and_writable(home))
        path_format(path, "%s/.local/state/pretune/cache.db", home);
    else
        path_format(path, "/var/tmp/pretune-%u/cache.db", geteuid());
    return in_own_folder(path, error);
}

bool places_claim(const char *path, const char *what, struct error *error)
{
    char lock[PATH_MAX];

    if (!make_parents(path, 0755, error))
        return false;
    path_format(lock, "%s.lock", path);
    int fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return fail(error, STATUS_FAILED, "cannot write beside the %s %s: %m", what, path);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        error_set(error, STATUS_FAILED, "another pretuned is using the %s %s", what, path);
    else
        error_set(error, STATUS_FAILED, "cannot lock %s: %m", lock);
    close(fd);
    return false;
}
