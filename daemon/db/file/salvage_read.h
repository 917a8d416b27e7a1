/* This module is the first step of a salvage. It copies every row of a damaged database that can
 * still be read, skipping damaged pages, and does not check what the rows hold. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* `to` is a new database of the same format as `from`, inside a transaction. Every table of it is
 * filled. These temporary tables are left in it for salvage_repair():
 *
 *     incomplete (name)      the tables and indexes that could not be read whole
 *     cut_entries (id)       the entries whose candidates were followed by a damaged page
 *     indexed_environments   the content of the unique index of each of these four tables: the
 *     indexed_bans           key, and the rowid as `id`. The index of the entries is read only
 *     indexed_kernel_caches  if their table is incomplete.
 *     indexed_entries */
void salvage_read(struct db *from, struct db *to);

/* Says whether some rows could not be read. `name` is a table, or one of the four indexes above. */
bool salvage_read_is_incomplete(struct db *to, const char *name);
