/* The entries that are most like a problem. Call these inside a transaction. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* The leaders of the nearest measured entries of that type and environment, nearest first. */
struct candidates nearest_sql_winners(struct db *db, const Pretune__Environment *environment,
                                      const char *type, const char *problem);

/* The same problem in another environment, or else the nearest anywhere; or NULL. */
Pretune__Entry *nearest_sql_entry(struct db *db, const Pretune__Environment *environment,
                                  const char *problem);
