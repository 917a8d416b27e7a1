/* This module finds the stored entries whose problems are most like a given one, so that a search
 * can start from their winners and a miss can be explained. Call these functions inside a
 * transaction. The caller frees what they return. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* Returns the best candidates of the nearest measured entries of that type and environment, nearest
 * first. */
struct candidates nearest_sql_winners(struct db *db, const Pretune__Environment *environment,
                                      const char *type, const char *problem);

/* Returns an entry for the same problem in any environment, or else the nearest entry, or NULL. */
Pretune__Entry *nearest_sql_entry(struct db *db, const Pretune__Environment *environment,
                                  const char *problem);
