/* This module owns the daemon's three connections to the database, and keeps them usable whatever
 * happens to the file.
 *
 * If the file cannot be written, it is opened read-only so that hits go on, and writing is tried
 * again later. If it is damaged, what can be read is salvaged into a new file, and the old one is
 * set aside. Other daemons may use the file too: one writes at a time, and all reconnect when one
 * of them has replaced it.
 *
 * The loop opens and closes the connections. In between, each is used by one thread of db_tasks.c.
 * They are reopened only while no transaction runs on any of them. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Each role has a connection, and a thread that uses it. */
enum db_role {
    DB_ROLE_WRITE,
    DB_ROLE_LOOKUP,
    DB_ROLE_SCAN,
    DB_ROLE_COUNT
};

/* Opens the file, whose `path` is borrowed. `is_ours` says that a daemon has used it before, so
 * that it may be replaced even if nothing in it is recognizable. If a daemon on another host is
 * using the file, the error is STATUS_DENIED, and the caller may then open another. */
bool db_connections_open(const char *path, bool is_ours, struct error *error);
void db_connections_close(void);

/* Salvages a damaged file, or tries again to write a read-only one, if that is due. The writer
 * calls it between transactions. Returns true if the connections have been reopened since the last
 * call, in which case the content may have changed. */
bool db_connections_recover(void);

/* Says whether damage has been found and a salvage is due. Any thread may call it. */
bool db_connections_need_salvage(void);

/* Begins a transaction on the role's connection. Only DB_ROLE_WRITE may set `writes`, and then
 * waits for other daemons' writes. db_connections_end() must follow, and reports any failure. */
struct db *db_connections_begin(enum db_role role, bool writes, bool durable);

/* Commits or rolls back. Sets `used_bytes` to the database's size if it has written, and else to
 * 0. */
bool db_connections_end(enum db_role role, uint64_t *used_bytes, struct error *error);

/* Sets what is wrong with the file, and where a damaged one was moved. Any thread may call it. */
void db_connections_read_stats(Pretune__DatabaseStats *stats);
