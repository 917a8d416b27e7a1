/* The connections to the database, and keeping them of use whatever happens to the file. One that
 * cannot be written is read as it is, and tried again. A damaged one is salvaged and set aside.
 * Other daemons may use the file too: they take turns to write, and follow whoever replaces it. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Each has a connection, and a thread to use it. */
enum role {
    ROLE_WRITER,
    ROLE_LOOKER,
    ROLE_SCANNER,
    ROLE_COUNT
};

/* `is_ours` if a daemon has used the file before. One that a daemon on another host is using is
 * STATUS_DENIED, and after that another may be opened. */
bool db_connections_open(const char *path, bool is_ours, struct error *error);
void db_connections_close(void);

/* For the writer, between transactions. True if the connections have been replaced, and with them
 * perhaps the content. */
bool db_connections_mend(void);
bool db_connections_needs_mending(void);

/* A transaction. One that `writes`, which only the writer's may, first waits for the other daemons'
 * writes. The second returns the bytes in use if it has written, and else 0. */
struct db *db_connections_begin(enum role role, bool writes, bool durable);
bool db_connections_end(enum role role, uint64_t *used_bytes, struct error *error);

/* Sets what is wrong with the file, and where a damaged one went. */
void db_connections_read_stats(Pretune__DatabaseStats *stats);
