/* The first step of a salvage, which copies every row that can still be read. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* `to` is a new database of the same format, inside a transaction. Each of its tables is filled,
 * whatever it is for. These temporary tables are left in it:
 *
 *     incomplete (name)      the tables and indexes that could not be read whole
 *     cut_entries (id)       the entries whose candidates were followed by a damaged page
 *     indexed_environments   what the indexes of those four tables hold: the key, and as `id` the
 *     indexed_bans           rowid. That of the entries is read only if their table is incomplete.
 *     indexed_kernel_caches
 *     indexed_entries */
void salvage_read(struct db *from, struct db *to);

/* `name` is that of a table, or one of the four above. */
bool salvage_is_incomplete(struct db *to, const char *name);

/* Runs statements that sqlite3_mprintf() has made, and frees them. */
void salvage_execute(struct db *db, char *sql);
