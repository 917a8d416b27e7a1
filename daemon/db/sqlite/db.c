#include "daemon/db/sqlite/db.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"

#define BUSY_TIMEOUT_MS 5000

void db_check(struct db *db, int code)
{
    if (db->failed || code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return;
    int cause =
        code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(db->handle) : 0;
    db->failed = true;
    db->damaged |= code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
    error_set(&db->error, STATUS_FAILED, "%s", sqlite3_errmsg(db->handle));
    errno = cause;
    if (cause)
        error_set(&db->error, STATUS_FAILED, "%s (%m)", db->error.message);
}

void db_fail(struct db *db, const char *cause)
{
    if (!db->failed)
        error_set(&db->error, STATUS_FAILED, "%s", cause);
    db->failed = true;
}

void db_execute(struct db *db, const char *sql)
{
    if (!db->failed)
        db_check(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

void db_execute_and_free(struct db *db, char *sql)
{
    db_execute(db, must(sql));
    sqlite3_free(sql);
}

static sqlite3_stmt *prepare(struct db *db, const char *sql)
{
    sqlite3_stmt *prepared = NULL;

    for (size_t i = 0; i < db->statement_count; i++)
        if (db->statements[i].sql == sql)
            return db->statements[i].prepared;
    assert(db->statement_count < COUNT_OF(db->statements));
    db_check(db, sqlite3_prepare_v2(db->handle, sql, -1, &prepared, NULL));
    if (prepared) {
        db->statements[db->statement_count].sql = sql;
        db->statements[db->statement_count++].prepared = prepared;
    }
    return prepared;
}

static int bind(sqlite3_stmt *statement, int position, const struct db_value *value)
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

sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct db_value *values, size_t count)
{
    sqlite3_stmt *statement = db->failed ? NULL : prepare(db, sql);

    sqlite3_reset(statement);
    for (size_t i = 0; statement && i < count; i++)
        db_check(db, bind(statement, (int)i + 1, &values[i]));
    return statement;
}

bool db_step(struct db *db, sqlite3_stmt *statement)
{
    if (db->failed)
        return false;
    int code = sqlite3_step(statement);
    db_check(db, code);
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

uint64_t db_used_bytes(struct db *db)
{
    return (uint64_t)((DB_ASK(db, "PRAGMA page_count") - DB_ASK(db, "PRAGMA freelist_count")) *
                      DB_ASK(db, "PRAGMA page_size"));
}

const char *db_peek(sqlite3_stmt *statement, int column)
{
    const unsigned char *text = sqlite3_column_text(statement, column);

    return text ? (const char *)text : "";
}

char *db_text(sqlite3_stmt *statement, int column)
{
    return must_strdup(db_peek(statement, column));
}

ProtobufCBinaryData db_blob(sqlite3_stmt *statement, int column)
{
    const void *data = sqlite3_column_blob(statement, column);
    size_t bytes = (size_t)sqlite3_column_bytes(statement, column);

    return (ProtobufCBinaryData){bytes, data ? memcpy(must(malloc(bytes)), data, bytes) : NULL};
}

void *db_message(sqlite3_stmt *row, int column, const ProtobufCMessageDescriptor *type)
{
    const uint8_t *packed = sqlite3_column_blob(row, column);
    size_t bytes = (size_t)sqlite3_column_bytes(row, column);

    return bytes > 0 ? protobuf_c_message_unpack(type, NULL, bytes, packed) : NULL;
}

static void set_durable(struct db *db, bool durable)
{
    if (durable != db->is_durable)
        db_execute(db, durable ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
    if (!db->failed)
        db->is_durable = durable;
}

void db_begin(struct db *db, bool durable)
{
    set_durable(db, durable);
    DB_ASK(db, "BEGIN");
}

void db_begin_writing(struct db *db, bool durable)
{
    set_durable(db, durable);
    DB_ASK(db, "BEGIN IMMEDIATE");
}

bool db_end(struct db *db, struct error *error)
{
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_reset(db->statements[i].prepared);
    DB_ASK(db, db->discards ? "ROLLBACK" : "COMMIT");
    if (db->compacts && !db->failed)
        sqlite3_wal_checkpoint_v2(db->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    db->discards = db->compacts = false;
    if (!db->failed)
        return true;
    db->failed = false;
    sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    return fail(error, STATUS_FAILED, "the database %s: %s", db->path, db->error.message);
}

/* Even a reader writes to the index of a write-ahead log, which is a file. A connection in
 * exclusive mode keeps that index in memory instead, and one that is told that the database is
 * immutable needs no log at all. */
static int open_immutable(struct db *db)
{
    char uri[3 * PATH_MAX + 64];
    struct text text = text_on(uri, sizeof uri);
    char log[PATH_MAX];
    struct stat status;
    bool has_log =
        path_format(log, "%s-wal", db->path) && stat(log, &status) == 0 && status.st_size > 0;

    text_add(&text, "file:");
    for (const char *c = db->path; *c; c++)
        text_add(&text, "%%%02x", (unsigned char)*c);
    text_add(&text, has_log ? "?vfs=unix-none" : "?immutable=1");
    int code = sqlite3_open_v2(uri, &db->handle,
                               SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    return code ? code
                : sqlite3_exec(db->handle, "PRAGMA locking_mode = EXCLUSIVE", NULL, NULL, NULL);
}

void db_connect(struct db *db, const char *path, enum db_access access)
{
    int flags =
        access == DB_WRITES ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;

    *db = (struct db){path, .is_durable = access == DB_WRITES};
    db_check(db, access == DB_IMMUTABLE
                     ? open_immutable(db)
                     : sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, NULL));
    sqlite3_busy_timeout(must(db->handle), BUSY_TIMEOUT_MS);
    db_keep_wal(db, true);
    if (!db->failed && access == DB_WRITES && sqlite3_db_readonly(db->handle, "main") == 1)
        db_fail(db, "it is read-only");
}

void db_remove(const char *path)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    char name[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (path_format(name, "%s%s", path, suffixes[i]))
            unlink(name);
}

void db_keep_wal(struct db *db, bool keeps)
{
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keeps, NULL);
}

void db_close(struct db *db)
{
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_finalize(db->statements[i].prepared);
    sqlite3_close(db->handle);
    *db = (struct db){0};
}
