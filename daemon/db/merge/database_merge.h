/* This module merges the whole content of the database `from` into `db`. Both have the latest
 * format, and each is inside a transaction of the calling thread. `from` is only read. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Merges the entries, plans, pins, bans and kernel caches as an import does, so doing it twice is
 * harmless. Sets `taken` to the counts of what it has read, and returns false if anything had to be
 * left out. */
bool database_merge_results(struct db *db, struct db *from, Pretune__Contents *taken);

/* Adds the counts, the entries' hits, the backlog, the added library folders and the losses. Call
 * it after database_merge_results(), and only once for a database. */
void database_merge_the_rest(struct db *db, struct db *from);
