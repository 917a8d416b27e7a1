/* This check finds the daemon's database, and whether its disk and its permissions let the daemon
 * use it. check_content.c then looks inside. Neither changes the file. */
#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "client/cli/doctor/check_content.h"
#include "client/cli/doctor/checks.h"
#include "client/cli/doctor/os.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"

#define FULL_BYTES (2 * MAX_PLAN_BYTES)
#define NEARLY_FULL_BYTES (512 * MIB)

/* Finds a running daemon's database by its write-ahead log, which the daemon has open. */
static bool find_open_db(pid_t daemon, char *path)
{
    char pattern[64];
    glob_t descriptors = {0};

    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", daemon);
    glob(pattern, 0, NULL, &descriptors);
    for (size_t i = 0; i < descriptors.gl_pathc; i++) {
        char *suffix = realpath(descriptors.gl_pathv[i], path) ? strrchr(path, '-') : NULL;
        if (suffix && strcmp(suffix, LOG_SUFFIX) == 0) {
            *suffix = '\0';
            return true;
        }
    }
    return false;
}

/* Root may write anything, so it takes on the identity of the folder's owner to test the
 * permissions. */
static void become_owner_of(const char *path)
{
    char folder[PATH_MAX];
    struct stat status;

    if (geteuid() != 0 || !path_beside(folder, path, ".") || stat(folder, &status) != 0 ||
        status.st_uid == 0)
        return;
    const struct passwd *owner = getpwuid(status.st_uid);
    gid_t group = owner ? owner->pw_gid : status.st_gid;
    if ((owner ? initgroups(owner->pw_name, group) : setgroups(0, NULL)) == 0 &&
        setegid(group) == 0 && setreuid(status.st_uid, status.st_uid) != 0)
        abort();
}

static bool is_writable(struct diagnosis *state, const char *db_path, const char *folder)
{
    static const char *const suffixes[] = {"", LOG_SUFFIX, "-shm", "-peers", ".lock"};
    char path[PATH_MAX];
    const char *denied = access(folder, W_OK | X_OK) == 0 ? NULL : folder;

    for (size_t i = 0; !denied && i < COUNT_OF(suffixes); i++)
        if (path_format(path, "%s%s", db_path, suffixes[i]) && access(path, R_OK | W_OK) != 0 &&
            errno != ENOENT)
            denied = path;
    if (!denied)
        return true;
    int cause = errno;
    diagnosis_add(state, RESULT_FAULT, "%s cannot write %s: %s", os_user_text(geteuid()).text,
                  denied, strerror(cause));
    if (cause == EACCES && denied == path)
        diagnosis_add_fix(state, "chown %u %s* and chmod u+rw them", geteuid(), db_path);
    else
        diagnosis_add_fix(state, FIX_MOVE_DATABASE);
    return false;
}

static void check_disk(struct diagnosis *state, const char *path, const char *folder)
{
    const char *network = path_network_of(folder);
    struct statfs disk;

    if (network) {
        diagnosis_add(state, RESULT_FAULT, "%s is on %s, where SQLite can lock up or lose data",
                      path, network);
        diagnosis_add_fix(state,
                          "keep it on a local disk, and share results as bundles or by a tier");
    }
    if (statfs(folder, &disk) != 0)
        return;
    uint64_t free_bytes = disk.f_bavail * (uint64_t)disk.f_bsize;
    if (disk.f_blocks > 0 && free_bytes < NEARLY_FULL_BYTES) {
        diagnosis_add(state, free_bytes < FULL_BYTES ? RESULT_FAULT : RESULT_WARNING,
                      "the disk of %s has only %s free", path, text_size(free_bytes).text);
        diagnosis_add_fix(state, "free some space, or " FIX_MOVE_DATABASE);
    }
}

/* Finds the database of the running daemon, or else the one that the settings name. If systemd
 * opened the socket, the peer is systemd and has no database open. The settings then count only if
 * they name this socket and the peer is this user. */
static bool find_db(const struct diagnosis *state, char *path)
{
    bool asks_daemon = *state->socket_path && !state->options->preload.db;

    if (asks_daemon && find_open_db(state->peer_pid, path))
        return true;
    if (asks_daemon &&
        (state->peer_uid != geteuid() || strcmp(state->socket_path, state->listen_path) != 0))
        return false;
    return *state->db_path && path_absolute(path, state->db_path);
}

void check_database(struct diagnosis *state)
{
    char path[PATH_MAX];
    char folder[PATH_MAX];
    struct stat status;

    state->doing = "reading the database";
    if (!find_db(state, path)) {
        diagnosis_add(state, RESULT_SKIPPED,
                      "to check it, run this as root on the daemon's host, or give --db");
        return;
    }
    os_existing_folder_of(path, folder);
    check_disk(state, path, folder);
    become_owner_of(path);
    if (!is_writable(state, path, folder))
        return;
    if (stat(path, &status) != 0) {
        diagnosis_add(state, RESULT_OK, "%s will be made at start", path);
    } else if (!S_ISREG(status.st_mode)) {
        diagnosis_add(state, RESULT_FAULT, "%s is not a file", path);
        diagnosis_add_fix(state, FIX_MOVE_DATABASE);
    } else {
        check_content(state, path);
    }
}
