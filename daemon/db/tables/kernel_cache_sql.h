/* Kernel caches. For each topology of dynamic problems there is a ranking, as an entry with only
 * candidates and the problem that was tuned last. Those that need compiling carry their kernels. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* That of the problem's topology, which the caller frees. NULL if it has none, or a damaged one.
 *
 * The first gives only what another size may use: no kernel cache that was not verified at a second
 * size, and nothing at all for a graph that the reference cannot compute, such as attention. The
 * second gives what is stored. */
Pretune__Entry *kernel_cache_sql_read(struct db *db, const Pretune__Environment *environment,
                                      const char *problem);
Pretune__Entry *kernel_cache_sql_read_topology(struct db *db, int64_t environment_id,
                                               const char *topology);

/* Of the record's ranking and the stored one, that with verified kernels stays, or else the larger.
 * True if that is the record's. */
bool kernel_cache_sql_merge(struct db *db, int64_t environment_id, const Pretune__Record *record);

/* Adds entry->topology to what is stored. A measured ranking goes first. */
void kernel_cache_sql_write(struct db *db, const Pretune__Entry *entry);
