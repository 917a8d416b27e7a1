/* Whether the daemon can use its database. The file is only read. */
#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <pwd.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "client/cli/doctor.h"
#include "proto/memory.h"
#include "proto/paths.h"
#include "proto/text.h"
#include "proto/version.h"

#define LOG_SUFFIX "-wal"
#define FULL_BYTES (2 * MAX_PLAN_BYTES)
#define NEARLY_FULL_BYTES (512 * MIB)
#define ELSEWHERE "name another place with --db, or with db in the config"

static const char *const migrations[] = {
#include "schema/migrations.inc"
};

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
    static const char *const suffixes[] = {"", LOG_SUFFIX, "-shm", ".lock"};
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

/* Even a reader makes the log's files, unless it takes the database for immutable. */
static sqlite3 *open_to_read(const char *path)
{
    char uri[3 * PATH_MAX + 32];
    struct text text = text_on(uri, sizeof uri);
    char log[PATH_MAX];
    sqlite3 *db;

    text_add(&text, "file:");
    for (const char *c = path; *c; c++)
        text_add(&text, "%%%02x", (unsigned char)*c);
    if (path_format(log, "%s" LOG_SUFFIX, path) && access(log, F_OK) != 0)
        text_add(&text, "?immutable=1");
    sqlite3_open_v2(uri, &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
    sqlite3_busy_timeout(must(db), 5000);
    return db;
}

/* Its first row, or NULL. */
static sqlite3_stmt *query(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *row = NULL;

    sqlite3_prepare_v2(db, sql, -1, &row, NULL);
    return row && sqlite3_step(row) == SQLITE_ROW ? row : NULL;
}

static void find_damaged(struct exam *exam, const char *path, const char *how)
{
    exam_find(exam, RESULT_FAULT, "%s is damaged: %s", path, how);
    exam_cure(exam,
              "a daemon that meets the damage sets the file aside and keeps what it can read; "
              "if it does not, stop it and move %s* away",
              path);
}

static void check_pages(struct exam *exam, const char *path, sqlite3 *db, int format)
{
    sqlite3_stmt *verdict = query(db, "PRAGMA quick_check(1)");
    const char *how = verdict ? (const char *)sqlite3_column_text(verdict, 0) : sqlite3_errmsg(db);

    if (strcmp(how, "ok") != 0)
        find_damaged(exam, path, strchr(how, '\n') ? strchr(how, '\n') + 1 : how);
    else
        exam_find(exam, RESULT_OK, "%s is sound%s", path,
                  format < (int)COUNT_OF(migrations) ? ", and will be migrated at start" : "");
}

static void check_content(struct exam *exam, const char *path)
{
    sqlite3 *db = open_to_read(path);
    sqlite3_stmt *row = query(db, "SELECT *, (SELECT count(*) FROM sqlite_master) "
                                  "FROM pragma_application_id, pragma_user_version");

    if (!row) {
        find_damaged(exam, path, sqlite3_errmsg(db));
        return;
    }
    int format = sqlite3_column_int(row, 1);
    bool is_new = format == 0 && sqlite3_column_int(row, 2) == 0;
    if ((sqlite3_column_int(row, 0) != APPLICATION_ID && !is_new) || format < 0) {
        exam_find(exam, RESULT_FAULT, "%s is another program's database", path);
        exam_cure(exam, ELSEWHERE);
    } else if (format > (int)COUNT_OF(migrations)) {
        exam_find(exam, RESULT_FAULT,
                  "%s is from a newer pretune (format %d; this reads up to %zu)", path, format,
                  COUNT_OF(migrations));
        exam_cure(exam, "upgrade pretune, or " ELSEWHERE);
    } else {
        check_pages(exam, path, db, format);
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
        check_content(exam, path);
    }
}
