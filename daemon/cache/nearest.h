/* The entries that are most like a problem. Call these inside a transaction. */
#ifndef DAEMON_CACHE_NEAREST_H
#define DAEMON_CACHE_NEAREST_H

#include "daemon/cache/rows.h"

/* The leaders of the nearest measured entries of that type and environment, nearest first. */
struct candidates nearest_winners(struct db *db, const Pretune__Environment *environment,
                                  const char *type, const char *problem);

/* The same problem in another environment, or else the nearest anywhere; or NULL. */
Pretune__Entry *nearest_entry(struct db *db, const Pretune__Environment *environment,
                              const char *problem);

#endif
