/* Whether the daemon can use its database. The file is only read. */
#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "client/cli/doctor/diagnosis.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"

#define FULL_BYTES (2 * MAX_PLAN_BYTES)
#define NEARLY_FULL_BYTES (512 * MIB)

/* A running daemon has its database's write-ahead log open. */
static bool find_open_db(pid_t daemon, char *path)
{
    char pattern[64];
    glob_t links = {0};

    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", daemon);
    glob(pattern, 0, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char *suffix = realpath(links.gl_pathv[i], path) ? strrchr(path, '-') : NULL;
        if (suffix && strcmp(suffix, LOG_SUFFIX) == 0) {
            *suffix = '\0';
            return true;
        }
    }
    return false;
}

/* Root may write anything, so it looks with the rights of whoever has the folder. */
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

static bool is_writable(struct exam *exam, const char *db_path, const char *folder)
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
    exam_find(exam, RESULT_FAULT, "%s cannot write %s: %s", user_text(geteuid()).text, denied,
              strerror(cause));
    if (cause == EACCES && denied == path)
        exam_cure(exam, "chown %u %s* and chmod u+rw them", geteuid(), db_path);
    else
        exam_cure(exam, ELSEWHERE);
    return false;
}

static void check_disk(struct exam *exam, const char *path, const char *folder)
{
    const char *network = path_network_of(folder);
    struct statfs disk;

    if (network) {
        exam_find(exam, RESULT_FAULT, "%s is on %s, where SQLite can lock up or lose data", path,
                  network);
        exam_cure(exam, "keep it on a local disk, and share results as bundles or by a tier");
    }
    if (statfs(folder, &disk) != 0)
        return;
    uint64_t free_bytes = disk.f_bavail * (uint64_t)disk.f_bsize;
    if (disk.f_blocks > 0 && free_bytes < NEARLY_FULL_BYTES) {
        exam_find(exam, free_bytes < FULL_BYTES ? RESULT_FAULT : RESULT_WARNING,
                  "the disk of %s has only %s free", path, text_size(free_bytes).text);
        exam_cure(exam, "free some space, or " ELSEWHERE);
    }
}

/* The peer of a socket that systemd opened is systemd, and its daemon goes by the config. */
static bool find_db(const struct exam *exam, char *path)
{
    bool asks_daemon = *exam->socket_path && !exam->options->preload.db;

    if (asks_daemon && find_open_db(exam->peer_pid, path))
        return true;
    if (asks_daemon &&
        (exam->peer_uid != geteuid() || strcmp(exam->socket_path, exam->listen_path) != 0))
        return false;
    return *exam->db_path && path_absolute(path, exam->db_path);
}

void check_database(struct exam *exam)
{
    char path[PATH_MAX];
    char folder[PATH_MAX];
    struct stat status;

    exam->doing = "reading the database";
    if (!find_db(exam, path)) {
        exam_find(exam, RESULT_SKIPPED,
                  "to check it, run this as root on the daemon's host, or give --db");
        return;
    }
    existing_folder_of(path, folder);
    check_disk(exam, path, folder);
    become_owner_of(path);
    if (!is_writable(exam, path, folder))
        return;
    if (stat(path, &status) != 0) {
        exam_find(exam, RESULT_OK, "%s will be made at start", path);
    } else if (!S_ISREG(status.st_mode)) {
        exam_find(exam, RESULT_FAULT, "%s is not a file", path);
        exam_cure(exam, ELSEWHERE);
    } else {
        check_database_content(exam, path);
    }
}
