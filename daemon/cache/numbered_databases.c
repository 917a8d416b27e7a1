#include "daemon/cache/numbered_databases.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/daemon_locks.h"
#include "daemon/base/log.h"
#include "daemon/db/db_tasks.h"
#include "daemon/db/file/salvage.h"
#include "daemon/db/file/schema.h"
#include "daemon/db/merge/database_merge.h"
#include "daemon/db/peers/notices.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#define FIRST_NUMBER 2
#define LAST_NUMBER 64
#define SEARCH_INTERVAL_MS 3000
#define RETRY_PAUSE_MS 60000

/* What is known of each number's file. */
static struct file {
    bool is_being_merged;
    bool was_read_in_use;  /* so the next merge waits until its lock is free */
    bool has_failed;       /* the last merge has, so the warning is not repeated */
    int64_t not_before_ms; /* the earliest time for the next merge */
} files[LAST_NUMBER + 1];

struct file_merge {
    struct db_task task;
    struct file *file;
    char path[PATH_MAX];
    int lock;      /* the descriptor of its exclusive lock; -1 if a daemon may be using it */
    bool was_used; /* a daemon has opened it under this name */
    bool is_new;   /* no earlier task has merged it */
    bool is_whole; /* nothing of it had to be left out */
    Pretune__Contents contents;
    struct error failure;
};

static const char *base_path;
static uv_timer_t timer;

/* A file goes through these steps:
 *
 * 1. find_files() notices it, and begin_merge() locks it if it can and submits a task.
 * 2. merge_file() copies it, migrates the copy and merges that, on the writer's thread.
 * 3. on_merged() removes or renames it if it is locked, and decides when to try again. */
static void merge_file(struct db_task *task, struct db *db);
static void on_merged(struct db_task *task, const struct error *error);

/* ---- Finding the files ---- */

static void begin_merge(struct file *file, const char *path)
{
    int lock = daemon_locks_try_exclusive(path);

    if (lock < 0 && file->was_read_in_use)
        return;
    struct file_merge *merge = NEW(struct file_merge);
    merge->task = (struct db_task){merge_file, on_merged, .durable = true, .is_long = true,
                                   .may_repeat = true};
    merge->file = file;
    path_format(merge->path, "%s", path);
    merge->lock = lock;
    merge->was_used = lock >= 0 && daemon_locks_db_is_marked(path);
    file->is_being_merged = true;
    db_tasks_submit(&merge->task);
}

/* Skips another user's file, which cannot be trusted, since a stored plan is GPU code. */
static void find_files(uv_timer_t *handle)
{
    char path[PATH_MAX];
    struct stat status;

    (void)handle;
    for (int number = FIRST_NUMBER; number <= LAST_NUMBER; number++) {
        struct file *file = &files[number];
        if (!file->is_being_merged && clock_ms() >= file->not_before_ms &&
            path_format(path, "%s.%d", base_path, number) && lstat(path, &status) == 0 &&
            S_ISREG(status.st_mode) && status.st_uid == geteuid())
            begin_merge(file, path);
    }
}

void numbered_databases_start(const char *db_path)
{
    base_path = db_path;
    find_files(NULL);
    uv_timer_init(uv_default_loop(), &timer);
    uv_timer_start(&timer, find_files, SEARCH_INTERVAL_MS, SEARCH_INTERVAL_MS);
}

void numbered_databases_stop(void)
{
    uv_timer_stop(&timer);
}

/* ---- Merging, on the writer's thread ---- */

/* Returns a text that changes with any write to the file or to its write-ahead log, or NULL if the
 * file is gone. The caller frees it. */
static char *identity_of(const char *path)
{
    char log_path[PATH_MAX];
    struct stat file;
    struct stat log = {0};

    if (path_format(log_path, "%s-wal", path))
        stat(log_path, &log);
    return stat(path, &file) != 0
               ? NULL
               : must_format("%ju %jd %jd.%ld %jd", (uintmax_t)file.st_ino, (intmax_t)file.st_size,
                             (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec,
                             (intmax_t)log.st_size);
}

static bool copy_pages(struct file_merge *merge, const char *copy_path)
{
    struct db from;
    struct db to = {0};
    int64_t version;

    db_connect(&from, merge->path, merge->lock < 0 ? DB_READS : DB_IMMUTABLE);
    bool ok = schema_read_version(&from, &version, &merge->failure);
    if (ok) {
        db_connect(&to, copy_path, DB_WRITES);
        sqlite3_backup *backup = sqlite3_backup_init(to.handle, "main", from.handle, "main");
        int code = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(to.handle);
        sqlite3_backup_finish(backup);
        ok = code == SQLITE_DONE ||
             fail(&merge->failure, STATUS_FAILED, "cannot copy it: %s", sqlite3_errstr(code));
    }
    db_close(&to);
    db_close(&from);
    return ok;
}

/* The file itself is only read, so it is a copy that is migrated. If the file is damaged, the copy
 * is made by a salvage. */
static bool make_copy(struct file_merge *merge, char *copy_path)
{
    struct salvage salvage = {merge->path, .is_ours = merge->was_used};

    merge->is_whole = merge->lock < 0 || !salvage_is_needed(merge->path);
    if (!merge->is_whole)
        return salvage_copy(&salvage, &merge->failure) &&
               path_format(copy_path, "%s", salvage.new_path);
    path_format(copy_path, "%s.copy", merge->path);
    db_remove(copy_path);
    return copy_pages(merge, copy_path);
}

static bool merge_copy(struct file_merge *merge, struct db *db, const char *copy_path)
{
    struct db copy;
    bool ok = schema_open(&copy, copy_path, SCHEMA_LATEST, &merge->failure);

    if (ok) {
        db_begin(&copy, false);
        merge->is_whole &= database_merge_results(db, &copy, &merge->contents);
        if (merge->lock >= 0)
            database_merge_the_rest(db, &copy);
        ok = db_end(&copy, &merge->failure);
    }
    db_close(&copy);
    return ok;
}

/* Records the file's identity in the same transaction as its content. If the daemon is killed
 * before it has removed the file, the next daemon then does not add the counts again. */
static void merge_file(struct db_task *task, struct db *db)
{
    struct file_merge *merge = (struct file_merge *)task;
    char *identity = identity_of(merge->path);
    char copy_path[PATH_MAX] = "";
    int64_t noted = DB_RUN(db, "SELECT 1 + is_whole FROM merged_files WHERE identity = ?",
                           DB_TEXT(identity ? identity : ""));

    merge->failure.status = STATUS_OK;
    merge->is_whole = noted > 1;
    merge->is_new = identity && !noted && !db->failed;
    if (merge->is_new)
        db->discards = !make_copy(merge, copy_path) || !merge_copy(merge, db, copy_path);
    if (!db->discards)
        merge->failure.status = STATUS_OK;
    if (merge->is_new && merge->lock >= 0)
        DB_RUN(db, "INSERT INTO merged_files VALUES (?, ?)", DB_TEXT(identity),
               DB_INT(merge->is_whole));
    if (*copy_path)
        db_remove(copy_path);
    free(identity);
}

/* ---- Ending, on the loop ---- */

static void rename_file(const struct file_merge *merge)
{
    char aside[PATH_MAX];
    char log[PATH_MAX];
    char aside_log[PATH_MAX];
    int64_t stamp = time(NULL);

    do
        path_format(aside, "%s.merged-%" PRId64, merge->path, stamp++);
    while (access(aside, F_OK) == 0);
    path_format(log, "%s-wal", merge->path);
    path_format(aside_log, "%s-wal", aside);
    if (rename(merge->path, aside) != 0 || (rename(log, aside_log) != 0 && errno != ENOENT))
        return;
    db_remove(merge->path);
    if (merge->is_whole)
        log_info("%s is kept as %s", merge->path, aside);
    else
        log_error("%s was damaged, so some of it could not be merged; it is kept as %s",
                  merge->path, aside);
}

/* A file that no daemon has used under this name may be someone's backup, so it is only renamed.
 * The lock's file loses its mark but stays, since a daemon may be about to lock it. */
static void dispose_of_file(const struct file_merge *merge)
{
    if (merge->is_whole && merge->was_used)
        db_remove(merge->path);
    else
        rename_file(merge);
    if (access(merge->path, F_OK) == 0 || ftruncate(merge->lock, 0) != 0)
        merge->file->not_before_ms = clock_ms() + RETRY_PAUSE_MS;
}

static void report_merge(const struct file_merge *merge)
{
    log_info("merged %s%s: %" PRIu64 " entries, %" PRIu64 " plans and %" PRIu64 " bans",
             merge->path, merge->lock < 0 ? ", which another pretuned is still using" : "",
             merge->contents.entries, merge->contents.plans, merge->contents.bans);
    notices_assume_any_change();
}

static void on_merged(struct db_task *task, const struct error *error)
{
    struct file_merge *merge = (struct file_merge *)task;
    struct file *file = merge->file;

    if (!error && merge->failure.status != STATUS_OK)
        error = &merge->failure;
    if (error && !file->has_failed)
        log_warning("%s cannot be merged, and stays: %s", merge->path, error->message);
    *file = (struct file){.was_read_in_use = merge->lock < 0, .has_failed = error};
    if (error && merge->lock >= 0)
        file->not_before_ms =
            error->status == STATUS_BAD_VERSION ? INT64_MAX : clock_ms() + RETRY_PAUSE_MS;
    if (!error && merge->is_new)
        report_merge(merge);
    if (!error && merge->lock >= 0)
        dispose_of_file(merge);
    if (merge->lock >= 0)
        close(merge->lock);
    free(merge);
}
