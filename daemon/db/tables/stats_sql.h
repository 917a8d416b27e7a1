/* This module answers a request for statistics from the database. It sums the counts of
 * counter_sql.h, and counts the entries, bans and losses. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Call it inside a transaction. `type` is a canonical name, or empty for all types. If the request
 * asks for a reset, it deletes the counts that it has read. The caller frees the result. */
Pretune__Stats *stats_sql_read(struct db *db, const Pretune__StatsRequest *asked, const char *type);
