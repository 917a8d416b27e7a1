#include "daemon/cache/db.h"

#include <assert.h>
#include <inttypes.h>

#include "proto/memory.h"

#define APPLICATION_ID 0x5054554e /* "PTUN" */
#define BUSY_TIMEOUT_MS 5000
#define KEPT_LOG_BYTES "67108864" /* an import makes the write-ahead log as large as itself */

static const char *const migrations[] = {
#include "schema/migrations.inc"
};

static void check(struct db *db, int code)
{
    if (db->failed || code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return;
    db->failed = true;
    error_set(&db->error, STATUS_FAILED, "%s", sqlite3_errmsg(db->handle));
}

static void execute(struct db *db, const char *sql)
{
    if (!db->failed)
        check(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(struct db *db, const char *sql)
{
    sqlite3_stmt *prepared = NULL;

    for (size_t i = 0; i < db->statement_count; i++)
        if (db->statements[i].sql == sql)
            return db->statements[i].prepared;
    assert(db->statement_count < COUNT_OF(db->statements));
    check(db, sqlite3_prepare_v2(db->handle, sql, -1, &prepared, NULL));
    if (prepared) {
        db->statements[db->statement_count].sql = sql;
        db->statements[db->statement_count++].prepared = prepared;
    }
    return prepared;
}

static int bind(sqlite3_stmt *statement, int position, const struct value *value)
{
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, position, value->integer);
    case SQLITE_FLOAT:
        return sqlite3_bind_double(statement, position, value->real);
    case SQLITE_TEXT:
        return sqlite3_bind_text(statement, position, value->data, -1, SQLITE_STATIC);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(statement, position, value->data, value->bytes, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, position);
    }
}

sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct value *values, size_t count)
{
    sqlite3_stmt *statement = db->failed ? NULL : prepare(db, sql);

    sqlite3_reset(statement);
    for (size_t i = 0; statement && i < count; i++)
        check(db, bind(statement, (int)i + 1, &values[i]));
    return statement;
}

bool db_step(struct db *db, sqlite3_stmt *statement)
{
    if (db->failed)
        return false;
    int code = sqlite3_step(statement);
    check(db, code);
    return code == SQLITE_ROW;
}

int64_t db_run(struct db *db, sqlite3_stmt *statement)
{
    int64_t result = 0;

    while (db_step(db, statement))
        result = sqlite3_column_int64(statement, 0);
    return result;
}

bool db_changed(const struct db *db)
{
    return !db->failed && sqlite3_changes(db->handle) > 0;
}

char *db_text(sqlite3_stmt *statement, int column)
{
    const unsigned char *text = sqlite3_column_text(statement, column);

    return must_strdup(text ? (const char *)text : "");
}

ProtobufCBinaryData db_blob(sqlite3_stmt *statement, int column)
{
    const void *data = sqlite3_column_blob(statement, column);
    size_t bytes = (size_t)sqlite3_column_bytes(statement, column);

    return (ProtobufCBinaryData){bytes, data ? memcpy(must(malloc(bytes)), data, bytes) : NULL};
}

void db_begin(struct db *db, bool durable)
{
    execute(db,
            durable ? "PRAGMA synchronous = FULL; BEGIN" : "PRAGMA synchronous = NORMAL; BEGIN");
}

bool db_end(struct db *db, struct error *error)
{
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_reset(db->statements[i].prepared);
    execute(db, db->discards ? "ROLLBACK" : "COMMIT");
    db->discards = false;
    if (!db->failed)
        return true;
    db->failed = false;
    sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    return fail(error, STATUS_FAILED, "the database %s: %s",
                sqlite3_db_filename(db->handle, "main"), db->error.message);
}

static bool read_version(struct db *db, const char *path, int64_t *version, struct error *error)
{
    db_begin(db, false);
    int64_t application = db_run(db, db_bind(db, "PRAGMA application_id", NULL, 0));
    int64_t tables = db_run(db, db_bind(db, "SELECT count(*) FROM sqlite_master", NULL, 0));
    *version = db_run(db, db_bind(db, "PRAGMA user_version", NULL, 0));
    if (!db_end(db, error))
        return false;
    if ((application != APPLICATION_ID && (tables > 0 || *version != 0)) || *version < 0)
        return fail(error, STATUS_FAILED, "%s is another program's database", path);
    if (*version > (int64_t)COUNT_OF(migrations))
        return fail(error, STATUS_FAILED,
                    "%s is from a newer pretune (format %" PRId64 "; this one reads up to %zu)",
                    path, *version, COUNT_OF(migrations));
    return true;
}

static bool migrate(struct db *db, size_t index, struct error *error)
{
    char stamp[96];

    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %zu",
             APPLICATION_ID, index + 1);
    db_begin(db, true);
    execute(db, migrations[index]);
    execute(db, stamp);
    return db_end(db, error);
}

bool db_open(struct db *db, const char *path, struct error *error)
{
    int64_t version;

    *db = (struct db){0};
    if (sqlite3_open_v2(path, &db->handle,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                        NULL) != SQLITE_OK)
        return fail(error, STATUS_FAILED, "cannot open the database %s: %s", path,
                    sqlite3_errmsg(db->handle));
    sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    if (!read_version(db, path, &version, error))
        return false;
    execute(db, "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; "
                "PRAGMA journal_size_limit = " KEPT_LOG_BYTES);
    db_begin(db, false);
    bool ok = db_end(db, error);
    for (size_t i = (size_t)version; ok && i < COUNT_OF(migrations); i++)
        ok = migrate(db, i, error);
    return ok;
}

void db_close(struct db *db)
{
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_finalize(db->statements[i].prepared);
    sqlite3_close(db->handle);
    *db = (struct db){0};
}
