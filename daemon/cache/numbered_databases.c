#include "daemon/cache/numbered_databases.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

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
#define LOOK_INTERVAL_MS 3000
#define RETRY_PAUSE_MS 60000

static struct file {
    bool is_being_merged;
    bool was_read_in_use;
    bool has_failed;
    int64_t not_before_ms;
} files[LAST_NUMBER + 1];

struct merging {
    struct db_task task;
    struct file *file;
    char path[PATH_MAX];
    int lock;       /* PATH.lock, which keeps daemons off the file; -1 if one is using it */
    bool was_used;  /* by a daemon, as the lock's size records */
    bool was_taken; /* by this task, and not by an earlier one */
    bool is_whole;
    Pretune__Contents taken;
    struct error refusal;
};

static const char *base_path;
static uv_timer_t timer;

/* ---- Merging, on the writer's thread ---- */

/* It changes with any write to the file or its log. NULL if the file is gone. */
static char *identify(const char *path)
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

static bool copy_pages(struct merging *merging, const char *copy_path)
{
    struct db from;
    struct db to = {0};
    int64_t version;

    db_connect(&from, merging->path, merging->lock < 0 ? DB_READS : DB_FROZEN);
    bool ok = schema_read_version(&from, &version, &merging->refusal);
    if (ok) {
        db_connect(&to, copy_path, DB_WRITES);
        sqlite3_backup *backup = sqlite3_backup_init(to.handle, "main", from.handle, "main");
        int code = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(to.handle);
        sqlite3_backup_finish(backup);
        ok = code == SQLITE_DONE ||
             fail(&merging->refusal, STATUS_FAILED, "cannot copy it: %s", sqlite3_errstr(code));
    }
    db_close(&to);
    db_close(&from);
    return ok;
}

/* The file itself is only read, so it is a copy that is migrated. */
static bool make_copy(struct merging *merging, char *copy_path)
{
    struct salvage salvage = {merging->path, .is_ours = merging->was_used};

    merging->is_whole = merging->lock < 0 || !salvage_is_needed(merging->path);
    if (!merging->is_whole)
        return salvage_copy(&salvage, &merging->refusal) &&
               path_format(copy_path, "%s", salvage.new_path);
    path_format(copy_path, "%s.copy", merging->path);
    db_remove(copy_path);
    return copy_pages(merging, copy_path);
}

static bool absorb_copy(struct merging *merging, struct db *db, const char *copy_path)
{
    struct db copy;
    bool ok = schema_open(&copy, copy_path, SCHEMA_LATEST, &merging->refusal);

    if (ok) {
        db_begin(&copy, false);
        merging->is_whole &= database_merge_results(db, &copy, &merging->taken);
        if (merging->lock >= 0)
            database_merge_the_rest(db, &copy);
        ok = db_end(&copy, &merging->refusal);
    }
    db_close(&copy);
    return ok;
}

/* The file is noted in the same transaction, so that a daemon which is killed before it has removed
 * the file does not make the next one add its counts again. */
static void merge(struct db_task *task, struct db *db)
{
    struct merging *merging = (struct merging *)task;
    char *identity = identify(merging->path);
    char copy_path[PATH_MAX] = "";
    int64_t noted = DB_RUN(db, "SELECT 1 + is_whole FROM merged_files WHERE identity = ?",
                           DB_TEXT(identity ? identity : ""));

    merging->refusal.status = STATUS_OK;
    merging->is_whole = noted > 1;
    merging->was_taken = identity && !noted && !db->failed;
    if (merging->was_taken)
        db->discards = !make_copy(merging, copy_path) || !absorb_copy(merging, db, copy_path);
    if (!db->discards)
        merging->refusal.status = STATUS_OK;
    if (merging->was_taken && merging->lock >= 0)
        DB_RUN(db, "INSERT INTO merged_files VALUES (?, ?)", DB_TEXT(identity),
               DB_INT(merging->is_whole));
    if (*copy_path)
        db_remove(copy_path);
    free(identity);
}

/* ---- Afterwards ---- */

static void set_aside(const struct merging *merging)
{
    char aside[PATH_MAX];
    char log[PATH_MAX];
    char aside_log[PATH_MAX];

    int64_t stamp = time(NULL);

    do
        path_format(aside, "%s.merged-%" PRId64, merging->path, stamp++);
    while (access(aside, F_OK) == 0);
    path_format(log, "%s-wal", merging->path);
    path_format(aside_log, "%s-wal", aside);
    if (rename(merging->path, aside) != 0 || (rename(log, aside_log) != 0 && errno != ENOENT))
        return;
    db_remove(merging->path);
    if (merging->is_whole)
        log_info("%s is kept as %s", merging->path, aside);
    else
        log_error("%s was damaged, so some of it could not be merged; it is kept as %s",
                  merging->path, aside);
}

/* A file that no daemon has used there may be someone's backup. The lock's file stays, since a
 * daemon may be about to lock it. */
static void put_away(const struct merging *merging)
{
    if (merging->is_whole && merging->was_used)
        db_remove(merging->path);
    else
        set_aside(merging);
    if (access(merging->path, F_OK) == 0 || ftruncate(merging->lock, 0) != 0)
        merging->file->not_before_ms = clock_ms() + RETRY_PAUSE_MS;
}

static void take_note(const struct merging *merging)
{
    log_info("merged %s%s: %" PRIu64 " entries, %" PRIu64 " plans and %" PRIu64 " bans",
             merging->path, merging->lock < 0 ? ", which another pretuned is still using" : "",
             merging->taken.entries, merging->taken.plans, merging->taken.bans);
    notices_assume_any_change();
}

static void on_merged(struct db_task *task, const struct error *error)
{
    struct merging *merging = (struct merging *)task;
    struct file *file = merging->file;

    if (!error && merging->refusal.status != STATUS_OK)
        error = &merging->refusal;
    if (error && !file->has_failed)
        log_warning("%s cannot be merged, and stays: %s", merging->path, error->message);
    *file = (struct file){.was_read_in_use = merging->lock < 0, .has_failed = error};
    if (error && merging->lock >= 0)
        file->not_before_ms =
            error->status == STATUS_BAD_VERSION ? INT64_MAX : clock_ms() + RETRY_PAUSE_MS;
    if (!error && merging->was_taken)
        take_note(merging);
    if (!error && merging->lock >= 0)
        put_away(merging);
    if (merging->lock >= 0)
        close(merging->lock);
    free(merging);
}

/* ---- Finding them ---- */

/* -1 if a daemon has the lock, or it cannot be told whether one has. */
static int take_lock(const char *path)
{
    char lock[PATH_MAX];
    int fd = path_format(lock, "%s.lock", path)
                 ? open(lock, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR)
                 : -1;

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    close(fd);
    return -1;
}

static void begin_merging(struct file *file, const char *path)
{
    struct stat status;
    int lock = take_lock(path);

    if (lock < 0 && file->was_read_in_use)
        return;
    struct merging *merging = NEW(struct merging);
    merging->task =
        (struct db_task){merge, on_merged, .durable = true, .is_long = true, .may_repeat = true};
    merging->file = file;
    path_format(merging->path, "%s", path);
    merging->lock = lock;
    merging->was_used = lock >= 0 && fstat(lock, &status) == 0 && status.st_size > 0;
    file->is_being_merged = true;
    db_tasks_submit(&merging->task);
}

/* Another user's file is not ours to trust, since a plan is GPU code. */
static void look(uv_timer_t *handle)
{
    char path[PATH_MAX];
    struct stat status;

    (void)handle;
    for (int number = FIRST_NUMBER; number <= LAST_NUMBER; number++) {
        struct file *file = &files[number];
        if (!file->is_being_merged && clock_ms() >= file->not_before_ms &&
            path_format(path, "%s.%d", base_path, number) && lstat(path, &status) == 0 &&
            S_ISREG(status.st_mode) && status.st_uid == geteuid())
            begin_merging(file, path);
    }
}

void numbered_databases_start(const char *db_path)
{
    base_path = db_path;
    look(NULL);
    uv_timer_init(uv_default_loop(), &timer);
    uv_timer_start(&timer, look, LOOK_INTERVAL_MS, LOOK_INTERVAL_MS);
}

void numbered_databases_stop(void)
{
    uv_timer_stop(&timer);
}
