/* This module wraps one SQLite connection: its transactions, and prepared statements with bound
 * values. It knows none of our tables.
 *
 * The first error of a transaction is remembered, and later calls do nothing until db_end() rolls
 * back and reports it. So a series of statements needs no check after each one. A `struct db` owns
 * its connection and its prepared statements, and one thread uses it at a time. */
#pragma once

#include <sqlite3.h>

#include "proto/base/error.h"

struct db {
    const char *path;
    sqlite3 *handle;
    bool failed;
    bool damaged;  /* an error has shown that the file is damaged */
    bool discards; /* set it to have db_end() roll back without an error */
    bool compacts; /* set it to have db_end() empty the write-ahead log */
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
    DB_IMMUTABLE /* reads a file that nobody changes meanwhile, even on a read-only disk */
};

/* Opens the file at `path`, which is borrowed. A failure is reported by the first db_end(). The
 * caller calls db_close() in either case. */
void db_connect(struct db *db, const char *path, enum db_access access);
void db_close(struct db *db);

/* Removes a database that is not open, with its write-ahead log. */
void db_remove(const char *path);

/* Sets whether db_close() leaves the write-ahead log and the file as they are, which is the
 * default, or moves the log's content into the file. */
void db_keep_wal(struct db *db, bool keeps);

/* Fails the transaction if `code`, the result of a direct call to SQLite on the handle, is an
 * error. */
void db_check(struct db *db, int code);

/* Makes the transaction fail for a cause that is not SQLite's. */
void db_fail(struct db *db, const char *cause);

/* Runs any number of statements that need no values. */
void db_execute(struct db *db, const char *sql);

/* Runs statements that sqlite3_mprintf() has made, and frees the text. */
void db_execute_and_free(struct db *db, char *sql);

/* Begins a transaction. A `durable` one is on the disk when it ends. Any other survives a crash of
 * the daemon, but not one of the machine. */
void db_begin(struct db *db, bool durable);

/* Begins a transaction that takes the file's write lock at once, so that what it reads stays true
 * until it commits. */
void db_begin_writing(struct db *db, bool durable);

/* Commits. After an error it rolls back and returns false, and the connection can be used again. */
bool db_end(struct db *db, struct error *error);

/* A value for one parameter of a statement. Texts and blobs are borrowed. */
struct db_value {
    int type;
    int64_t integer;
    double real;
    const void *data;
    size_t bytes;
};
#define DB_NULL ((struct db_value){.type = SQLITE_NULL})
#define DB_INT(number) ((struct db_value){SQLITE_INTEGER, .integer = (int64_t)(number)})
#define DB_REAL(number) ((struct db_value){SQLITE_FLOAT, .real = (number)})
#define DB_TEXT(text) ((struct db_value){SQLITE_TEXT, .data = (text)})
#define DB_BLOB(binary) \
    ((struct db_value){SQLITE_BLOB, .data = (binary).data, .bytes = (binary).len})

/* Returns the statement for `sql` with the values bound, ready for db_step(). Statements are cached
 * by the address of their text, so `sql` must be a string literal, and a second call with it resets
 * the first call's statement. The values must stay valid while the statement is stepped. */
sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct db_value *values, size_t count);
#define DB_QUERY(db, sql, ...)                               \
    db_bind(db, sql, (const struct db_value[]){__VA_ARGS__}, \
            COUNT_OF(((const struct db_value[]){__VA_ARGS__})))

/* Moves to the next row. Returns false after the last one, or once the transaction has failed. */
bool db_step(struct db *db, sqlite3_stmt *statement);

/* Runs a statement to its end, and returns its last row's first column, or 0. */
int64_t db_run(struct db *db, sqlite3_stmt *statement);
#define DB_RUN(db, ...) db_run(db, DB_QUERY(db, __VA_ARGS__))
#define DB_ASK(db, sql) db_run(db, db_bind(db, sql, NULL, 0))

/* Says whether the last statement inserted, updated or deleted a row. */
bool db_changed(const struct db *db);

/* Returns the file's size, less its free pages. */
uint64_t db_used_bytes(struct db *db);

/* Returns a column's text, which is valid until the next step. NULL reads as the empty string. */
const char *db_peek(sqlite3_stmt *statement, int column);

/* These return a copy of a column, which the caller frees. */
char *db_text(sqlite3_stmt *statement, int column);
ProtobufCBinaryData db_blob(sqlite3_stmt *statement, int column);

/* Unpacks a column into a message, which the caller frees. Returns NULL if the column is empty or
 * malformed. */
void *db_message(sqlite3_stmt *row, int column, const ProtobufCMessageDescriptor *type);
