/* Whether the database's content is sound, and what earlier damage has cost. The file is only read.
 */
#include <unistd.h>

#include "client/cli/doctor/diagnosis.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"
#include "proto/base/version.h"
#include "proto/storage/checksums.h"

#define MAX_SHOWN_LOSSES 20
#define STEPS_PER_PROGRESS 1000

static const char *const migrations[] = {
#include "schema/migrations.inc"
};

/* A large file takes long to read, and that is no hang. */
static int note_progress(void *exam)
{
    exam_extend(exam);
    return 0;
}

/* Even a reader makes the log's files, unless it takes the database for immutable. */
static sqlite3 *open_to_read(struct exam *exam, const char *path)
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
    checksums_install();
    sqlite3_open_v2(uri, &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
    sqlite3_busy_timeout(must(db), 5000);
    sqlite3_progress_handler(db, STEPS_PER_PROGRESS, note_progress, exam);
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
              "a daemon that meets the damage, as pretune export makes it, sets the file aside and "
              "keeps what it can read; if it does not, export the cache, stop it, move %s* away "
              "and import the bundle",
              path);
}

static bool check_pages(struct exam *exam, const char *path, sqlite3 *db)
{
    sqlite3_stmt *verdict = query(db, "PRAGMA integrity_check(1)");
    const char *how = verdict ? (const char *)sqlite3_column_text(verdict, 0) : sqlite3_errmsg(db);

    if (strcmp(how, "ok") == 0)
        return true;
    find_damaged(exam, path, strchr(how, '\n') ? strchr(how, '\n') + 1 : how);
    return false;
}

static bool check_checksums(struct exam *exam, const char *path, sqlite3 *db)
{
    char list[512];
    struct text damaged = text_on(list, sizeof list);

    for (const struct checksum_search *search = checksum_searches; search->count_sql; search++) {
        sqlite3_stmt *row = query(db, search->count_sql);
        if (!row) {
            find_damaged(exam, path, sqlite3_errmsg(db));
            return false;
        }
        uint64_t count = (uint64_t)sqlite3_column_int64(row, 0);
        if (count == 0)
            continue;
        text_add(&damaged, "%s", damaged.length ? ", " : "");
        text_add_count(&damaged, count, search->one, search->many);
    }
    if (damaged.length == 0)
        return true;
    exam_find(exam, RESULT_FAULT, "%s is damaged: the checksums show it in %s", path, list);
    exam_cure(exam, "none of it is served; restart the daemon and run pretune export, which has it "
                    "remove or restore each row, and have the disk and the memory checked");
    return false;
}

static void show_losses(struct exam *exam, sqlite3 *db)
{
    sqlite3_stmt *row = query(db, "SELECT sentence FROM loss_sentences");
    size_t count = 0;

    for (bool has_row = row; has_row; has_row = sqlite3_step(row) == SQLITE_ROW)
        if (++count <= MAX_SHOWN_LOSSES)
            exam_find(exam, RESULT_WARNING, "%s", (const char *)sqlite3_column_text(row, 0));
    if (count > MAX_SHOWN_LOSSES)
        exam_find(exam, RESULT_WARNING, "pretune stats shows %zu earlier losses",
                  count - MAX_SHOWN_LOSSES);
    if (count > 0)
        exam_cure(exam, "make the lost pins and bans again; pretune stats --reset then ends these "
                        "warnings");
}

static void check_ours(struct exam *exam, const char *path, sqlite3 *db, int format)
{
    bool is_latest = format == (int)COUNT_OF(migrations);

    if (check_pages(exam, path, db) && (!is_latest || check_checksums(exam, path, db)))
        exam_find(exam, RESULT_OK, "%s is sound%s", path,
                  is_latest ? "" : " as far as SQLite can tell, and will be migrated at start");
    show_losses(exam, db);
}

void check_database_content(struct exam *exam, const char *path)
{
    sqlite3 *db = open_to_read(exam, path);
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
        check_ours(exam, path, db, format);
    }
}
