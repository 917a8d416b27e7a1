/* What the database has of the statistics. */
#ifndef DAEMON_CACHE_FIGURES_H
#define DAEMON_CACHE_FIGURES_H

#include "daemon/cache/db.h"

/* Inside a transaction. `type` is a canonical name, or empty for all. It resets what it has read,
 * if the request says so. The caller frees the result. */
Pretune__Stats *figures_read(struct db *db, const Pretune__StatsRequest *asked, const char *type);

#endif
