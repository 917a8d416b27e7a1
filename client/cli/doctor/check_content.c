#include "client/cli/doctor/check_content.h"

#include <unistd.h>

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

/* A large file takes long to read, so the check does not count as hung while SQLite makes
 * progress. */
static int note_progress(void *state)
{
    diagnosis_reset_deadline(state);
    return 0;
}

/* Even a reader creates the files of the write-ahead log, unless it opens the database as
 * immutable. So it does that if there is no log. */
static sqlite3 *open_to_read(struct diagnosis *state, const char *path)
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
    sqlite3_progress_handler(db, STEPS_PER_PROGRESS, note_progress, state);
    return db;
}

/* Returns the statement at its first row, or NULL if it fails or has no row. */
static sqlite3_stmt *query(sqlite3 *db, const char *sql)
{
    sqlite3_stmt *row = NULL;

    sqlite3_prepare_v2(db, sql, -1, &row, NULL);
    return row && sqlite3_step(row) == SQLITE_ROW ? row : NULL;
}

static void add_damaged(struct diagnosis *state, const char *path, const char *how)
{
    diagnosis_add(state, RESULT_FAULT, "%s is damaged: %s", path, how);
    diagnosis_add_fix(
        state,
        "a daemon that meets the damage, as pretune export makes it, sets the file aside and "
        "keeps what it can read; if it does not, export the cache, stop it, move %s* away "
        "and import the bundle",
        path);
}

static bool check_pages(struct diagnosis *state, const char *path, sqlite3 *db)
{
    sqlite3_stmt *row = query(db, "PRAGMA integrity_check(1)");
    const char *how = row ? (const char *)sqlite3_column_text(row, 0) : sqlite3_errmsg(db);

    if (strcmp(how, "ok") == 0)
        return true;
    add_damaged(state, path, strchr(how, '\n') ? strchr(how, '\n') + 1 : how);
    return false;
}

static bool check_checksums(struct diagnosis *state, const char *path, sqlite3 *db)
{
    char list[512];
    struct text damaged = text_on(list, sizeof list);

    for (const struct checksum_search *search = checksum_searches; search->count_sql; search++) {
        sqlite3_stmt *row = query(db, search->count_sql);
        if (!row) {
            add_damaged(state, path, sqlite3_errmsg(db));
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
    diagnosis_add(state, RESULT_FAULT, "%s is damaged: the checksums show it in %s", path, list);
    diagnosis_add_fix(
        state, "none of it is served; restart the daemon and run pretune export, which has it "
               "remove or restore each row, and have the disk and the memory checked");
    return false;
}

static void show_losses(struct diagnosis *state, sqlite3 *db)
{
    sqlite3_stmt *row = query(db, "SELECT sentence FROM loss_sentences");
    size_t count = 0;

    for (bool has_row = row; has_row; has_row = sqlite3_step(row) == SQLITE_ROW)
        if (++count <= MAX_SHOWN_LOSSES)
            diagnosis_add(state, RESULT_WARNING, "%s", (const char *)sqlite3_column_text(row, 0));
    if (count > MAX_SHOWN_LOSSES)
        diagnosis_add(state, RESULT_WARNING, "pretune stats shows %zu earlier losses",
                      count - MAX_SHOWN_LOSSES);
    if (count > 0)
        diagnosis_add_fix(
            state, "make the lost pins and bans again; pretune stats --reset then ends these "
                   "warnings");
}

static void check_ours(struct diagnosis *state, const char *path, sqlite3 *db, int format)
{
    bool is_latest = format == (int)COUNT_OF(migrations);

    if (check_pages(state, path, db) && (!is_latest || check_checksums(state, path, db)))
        diagnosis_add(state, RESULT_OK, "%s is sound%s", path,
                      is_latest ? "" : " as far as SQLite can tell, and will be migrated at start");
    show_losses(state, db);
}

void check_content(struct diagnosis *state, const char *path)
{
    sqlite3 *db = open_to_read(state, path);
    sqlite3_stmt *row = query(db, "SELECT *, (SELECT count(*) FROM sqlite_master) "
                                  "FROM pragma_application_id, pragma_user_version");

    if (!row) {
        add_damaged(state, path, sqlite3_errmsg(db));
        return;
    }
    int format = sqlite3_column_int(row, 1);
    bool is_new = format == 0 && sqlite3_column_int(row, 2) == 0;
    if ((sqlite3_column_int(row, 0) != APPLICATION_ID && !is_new) || format < 0) {
        diagnosis_add(state, RESULT_FAULT, "%s is another program's database", path);
        diagnosis_add_fix(state, FIX_MOVE_DATABASE);
    } else if (format > (int)COUNT_OF(migrations)) {
        diagnosis_add(state, RESULT_FAULT,
                      "%s is from a newer pretune (format %d; this reads up to %zu)", path, format,
                      COUNT_OF(migrations));
        diagnosis_add_fix(state, "upgrade pretune, or " FIX_MOVE_DATABASE);
    } else {
        check_ours(state, path, db, format);
    }
}
