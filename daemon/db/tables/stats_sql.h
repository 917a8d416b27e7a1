/* What the database has of the statistics. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Inside a transaction. `type` is a canonical name, or empty for all. It resets what it has read,
 * if the request says so. The caller frees the result. */
Pretune__Stats *stats_sql_read(struct db *db, const Pretune__StatsRequest *asked, const char *type);
