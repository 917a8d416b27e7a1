/* An SQLite connection, its transactions, and statements with bound values.
 *
 * One thread uses it at a time. The first error sticks and later calls do nothing, until db_end()
 * reports it. */
#pragma once

#include <sqlite3.h>

#include "proto/base/error.h"

struct db {
    const char *path;
    sqlite3 *handle;
    bool failed;
    bool damaged;  /* an error has shown that the file is */
    bool discards; /* the transaction is to be rolled back, and that is no error */
    bool compacts; /* the write-ahead log is to be emptied after it */
    bool is_durable;
    struct error error;
    size_t statement_count;
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[256];
};

enum db_access {
    DB_WRITES,
    DB_READS,
    DB_FROZEN /* reads a file that nothing changes meanwhile, and needs to write nothing for that */
};

/* It borrows the path. The first db_end() reports a failure. The db needs db_close() either way. */
void db_connect(struct db *db, const char *path, enum db_access access);
void db_close(struct db *db);

/* Removes a database that is not open, with its write-ahead log. */
void db_remove(const char *path);

/* Whether closing leaves the write-ahead log, and so the file, as they are. At first it does. */
void db_leave_log(struct db *db, bool leaves);

/* Takes the result of a call that was made on the handle itself. */
void db_check(struct db *db, int code);

/* Makes the transaction fail for a cause that is not SQLite's. */
void db_fail(struct db *db, const char *cause);

/* For text with any number of statements. */
void db_execute(struct db *db, const char *sql);

/* A `durable` transaction is on the disk when it ends. Any other survives the daemon's death, but
 * not the machine's. */
void db_begin(struct db *db, bool durable);
/* The same for one that may write. It takes the file's write lock at once, so that what it reads
 * stays true until it commits. */
void db_begin_writing(struct db *db, bool durable);
/* Commits, or rolls back after an error. */
bool db_end(struct db *db, struct error *error);

struct value {
    int type;
    int64_t integer;
    double real;
    const void *data;
    size_t bytes;
};
#define DB_NULL ((struct value){.type = SQLITE_NULL})
#define DB_INT(number) ((struct value){SQLITE_INTEGER, .integer = (int64_t)(number)})
#define DB_REAL(number) ((struct value){SQLITE_FLOAT, .real = (number)})
#define DB_TEXT(text) ((struct value){SQLITE_TEXT, .data = (text)})
#define DB_BLOB(binary) ((struct value){SQLITE_BLOB, .data = (binary).data, .bytes = (binary).len})

/* `sql` is a string literal, prepared once. The values must outlive the stepping. */
sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct value *values, size_t count);
#define DB_QUERY(db, sql, ...)                            \
    db_bind(db, sql, (const struct value[]){__VA_ARGS__}, \
            COUNT_OF(((const struct value[]){__VA_ARGS__})))

/* True while there is a row. */
bool db_step(struct db *db, sqlite3_stmt *statement);

/* Runs a statement to its end, and returns its last row's first column, or 0. */
int64_t db_run(struct db *db, sqlite3_stmt *statement);
#define DB_RUN(db, ...) db_run(db, DB_QUERY(db, __VA_ARGS__))
#define DB_ASK(db, sql) db_run(db, db_bind(db, sql, NULL, 0))

/* Whether the last statement inserted, updated or deleted a row. */
bool db_changed(const struct db *db);

/* The file's size, less its free pages. */
uint64_t db_used_bytes(struct db *db);

/* It lasts until the next step. NULL, which only a damaged row has, reads as empty. */
const char *db_peek(sqlite3_stmt *statement, int column);

/* Copies, which the caller frees. */
char *db_text(sqlite3_stmt *statement, int column);
ProtobufCBinaryData db_blob(sqlite3_stmt *statement, int column);
