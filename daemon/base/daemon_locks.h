/* This module keeps daemons from using a socket or a database in ways that conflict. Each such FILE
 * has a file FILE.lock beside it, on which a daemon holds a flock() until its process ends.
 *
 * A socket has one daemon. A database is shared, except with a daemon that holds its lock
 * exclusively. Earlier versions do that, and so does a daemon that cannot write the lock's file.
 *
 * The size of a database's lock file is a mark: it is not 0 once a daemon has opened the database.
 * Setting the mark needs no free space on the disk.
 *
 * Call these functions on the loop. None of them waits for a lock. */
#pragma once

#include "proto/base/error.h"

/* Makes the socket's folder and takes its lock. Fails with STATUS_SHORTAGE if a daemon has it. */
bool daemon_locks_claim_socket(const char *path, struct error *error);

/* Makes the database's folder and takes its lock. Returns the path of the database with symbolic
 * links followed, or NULL after a failure. The result is interned, or is `path` itself. The
 * database need not exist. */
const char *daemon_locks_claim_db(const char *path, struct error *error);

/* Locks a database against every other daemon, and returns the lock's descriptor for the caller to
 * close. Returns -1 if a daemon holds the lock, or if the lock's file cannot be opened. */
int daemon_locks_try_exclusive(const char *db_path);

/* These read and set the mark. `db_path` must not be a symbolic link. */
bool daemon_locks_db_is_marked(const char *db_path);
void daemon_locks_mark_db(const char *db_path);

/* Logs a warning if the database is, or would be made, on a network file system, where SQLite's
 * own locks are not reliable. */
void daemon_locks_warn_of_network(const char *db_path);
