#include "daemon/cache/salvage.h"

#include <errno.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "daemon/cache/records.h"
#include "daemon/cache/schema.h"
#include "daemon/cache/vet.h"
#include "proto/frame.h"
#include "proto/memory.h"
#include "proto/paths.h"

#define MAX_KEY (INT64_C(1) << 40)
#define SINGLE_STEPS 256 /* past a damaged page, before the steps start to double */

/* A table whose rows are read in the order of a number, so that reading can go on past damage. */
struct copying {
    struct db *to;
    const char *key;
    sqlite3_stmt *select, *insert;
    int64_t last_key;
};

static sqlite3_stmt *prepare(const struct db *db, char *sql)
{
    sqlite3_stmt *statement = NULL;

    sqlite3_prepare_v2(db->handle, must(sql), -1, &statement, NULL);
    sqlite3_free(sql);
    return statement;
}

static sqlite3_stmt *prepare_insert(const struct db *to, const char *table, int columns)
{
    sqlite3_str *sql = sqlite3_str_new(NULL);

    sqlite3_str_appendf(sql, "INSERT OR IGNORE INTO \"%w\" VALUES (?", table);
    while (--columns > 0)
        sqlite3_str_appendall(sql, ", ?");
    sqlite3_str_appendall(sql, ")");
    return prepare(to, sqlite3_str_finish(sql));
}

/* Returns the code with which the reading ended. */
static int copy_rows(struct copying *copying, int64_t from_key)
{
    sqlite3_stmt *select = copying->select;
    int code;

    sqlite3_reset(select);
    sqlite3_bind_int64(select, 1, from_key);
    while ((code = sqlite3_step(select)) == SQLITE_ROW && !copying->to->failed) {
        for (int i = 1; i < sqlite3_column_count(select); i++)
            sqlite3_bind_value(copying->insert, i, sqlite3_column_value(select, i));
        int written = sqlite3_step(copying->insert);
        db_check(copying->to, written == SQLITE_MISMATCH ? SQLITE_OK : written);
        sqlite3_reset(copying->insert);
        copying->last_key = sqlite3_column_int64(select, 0);
    }
    return code;
}

static void copy_past_damage(struct copying *copying)
{
    int64_t failures = 0;

    for (int64_t key = 0; key < MAX_KEY && !copying->to->failed;) {
        copying->last_key = -1;
        if (copy_rows(copying, key) == SQLITE_DONE)
            return;
        /* Some of that entry's candidates may be in the damaged page. */
        if (strcmp(copying->key, "entry") == 0)
            DB_RUN(copying->to, "DELETE FROM candidates WHERE entry = ?",
                   DB_INT(copying->last_key));
        failures = copying->last_key >= key ? 0 : failures + 1;
        key = failures == 0 && copying->last_key < MAX_KEY ? copying->last_key + 1
              : failures < SINGLE_STEPS                    ? key + 1
                                        : key + (INT64_C(1) << (failures - SINGLE_STEPS));
    }
}

static void copy_table(struct db *from, struct db *to, const char *table, bool has_rowid)
{
    struct copying copying = {to, .key = has_rowid ? "rowid" : "entry"};

    copying.select =
        prepare(from, sqlite3_mprintf("SELECT %s, * FROM \"%w\" WHERE %s >= ? ORDER BY 1",
                                      copying.key, table, copying.key));
    bool has_key = copying.select;
    if (!has_key)
        copying.select = prepare(from, sqlite3_mprintf("SELECT ?, * FROM \"%w\"", table));
    if (copying.select)
        copying.insert = prepare_insert(to, table, sqlite3_column_count(copying.select) - 1);
    if (copying.insert && has_key)
        copy_past_damage(&copying);
    else if (copying.insert)
        copy_rows(&copying, 0);
    sqlite3_finalize(copying.select);
    sqlite3_finalize(copying.insert);
}

static bool copy_tables(struct db *from, const char *path, int64_t version, struct error *error)
{
    struct db to;
    bool ok = schema_open(&to, path, version, error);

    if (ok) {
        db_execute(&to, "PRAGMA foreign_keys = OFF");
        db_begin(&to, true);
        sqlite3_stmt *row = db_bind(&to,
                                    "SELECT name, sql NOT LIKE '%WITHOUT ROWID' FROM sqlite_master "
                                    "WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
                                    NULL, 0);
        while (db_step(&to, row))
            copy_table(from, &to, db_peek(row, 0), sqlite3_column_int(row, 1));
        ok = db_end(&to, error);
    }
    db_close(&to);
    return ok;
}

static bool is_sound(struct db *db, int64_t id)
{
    Pretune__Record record = PRETUNE__RECORD__INIT;
    struct error ignored;

    record.entry = rows_read_entry(db, id, true);
    if (!record.entry)
        return false;
    ProtobufCBinaryData packed = message_pack(&record.base);
    Pretune__Record *vetted = vet_record(packed, &ignored);
    bool sound = vetted && record.entry->effort &&
                 (record.entry->n_candidates > 0 || *record.entry->refusal);
    message_free(vetted);
    message_free(record.entry);
    free(packed.data);
    return sound;
}

/* Rows may have lost what they belong to, or their meaning. */
static uint64_t weed(struct db *db)
{
    uint64_t kept = 0;

    db_execute(db,
               "DELETE FROM candidates WHERE entry NOT IN (SELECT id FROM entries);"
               "DELETE FROM plans WHERE entry NOT IN (SELECT id FROM entries);"
               "DELETE FROM bans WHERE environment NOT IN (SELECT id FROM environments);"
               "DELETE FROM kernel_caches WHERE environment NOT IN (SELECT id FROM environments)");
    for (int64_t id = 0;
         (id = DB_RUN(db, "SELECT min(id) FROM entries WHERE id > ?", DB_INT(id)));) {
        bool sound = is_sound(db, id);
        if (!sound)
            DB_RUN(db, "DELETE FROM plans WHERE entry = ?", DB_INT(id));
        if (sound || is_sound(db, id))
            kept++;
        else
            DB_RUN(db, "DELETE FROM entries WHERE id = ?", DB_INT(id));
    }
    return kept;
}

static bool finish(struct salvage *salvage, struct error *error)
{
    struct db db;
    bool ok = schema_open(&db, salvage->new_path, SCHEMA_LATEST, error);

    if (ok) {
        db_begin(&db, true);
        salvage->entries = weed(&db);
        /* It has to stand without its log. */
        ok =
            db_end(&db, error) &&
            (sqlite3_wal_checkpoint_v2(db.handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
                 SQLITE_OK ||
             fail(error, STATUS_FAILED, "the database %s: %s", db.path, sqlite3_errmsg(db.handle)));
    }
    db_close(&db);
    return ok;
}

static void remove_with_log(const char *path)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    char name[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (path_format(name, "%s%s", path, suffixes[i]))
            unlink(name);
}

static bool copy_readable(struct salvage *salvage, struct db *old, struct error *error)
{
    int64_t version;

    /* With this, SQLite reads a file that was cut short, and passes over a table that it cannot
     * name. */
    sqlite3_db_config(old->handle, SQLITE_DBCONFIG_WRITABLE_SCHEMA, true, NULL);
    if (schema_read_version(old, &version, error))
        return copy_tables(old, salvage->new_path, version, error);
    if (!old->damaged)
        return false;
    return salvage->is_ours ||
           fail(error, STATUS_BAD_VERSION,
                "%s, and no daemon has used it here; move it away, or name another",
                error->message);
}

bool salvage_is_needed(const char *path)
{
    struct db db;

    db_connect(&db, path, DB_FROZEN);
    sqlite3_stmt *verdict = db_bind(&db, "PRAGMA integrity_check(1)", NULL, 0);
    bool is_sound = db_step(&db, verdict) && strcmp(db_peek(verdict, 0), "ok") == 0;
    db_close(&db);
    return !is_sound;
}

bool salvage_copy(struct salvage *salvage, struct error *error)
{
    struct db old;

    if (!path_format(salvage->new_path, "%s.salvaged", salvage->path))
        return fail(error, STATUS_FAILED, "the path %s is too long", salvage->path);
    remove_with_log(salvage->new_path);
    db_connect(&old, salvage->path, DB_FROZEN);
    bool ok = copy_readable(salvage, &old, error) && finish(salvage, error);
    db_close(&old);
    if (!ok)
        remove_with_log(salvage->new_path);
    return ok;
}

static void name_aside(struct salvage *salvage)
{
    char stamp[32];
    struct tm utc;

    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &utc));
    path_format(salvage->aside_path, "%s.damaged-%s", salvage->path, stamp);
    for (int number = 2; access(salvage->aside_path, F_OK) == 0; number++)
        path_format(salvage->aside_path, "%s.damaged-%s-%d", salvage->path, stamp, number);
}

/* The log goes first: the new file must never meet it. */
bool salvage_swap(struct salvage *salvage, struct error *error)
{
    char log[PATH_MAX];
    char aside_log[PATH_MAX];
    struct stat status;

    name_aside(salvage);
    path_format(log, "%s-wal", salvage->path);
    path_format(aside_log, "%s-wal", salvage->aside_path);
    if (stat(salvage->path, &status) == 0 && chmod(salvage->new_path, status.st_mode) == 0 &&
        (rename(log, aside_log) == 0 || errno == ENOENT) &&
        rename(salvage->path, salvage->aside_path) == 0) {
        remove_with_log(salvage->path);
        if (rename(salvage->new_path, salvage->path) == 0)
            return true;
    }
    return fail(error, STATUS_FAILED, "cannot put %s in the place of the damaged %s: %m",
                salvage->new_path, salvage->path);
}
