/* This module reads and writes the table `kernel_caches`, which spares dynamic problems from
 * compiling the same kernels for every size.
 *
 * A topology is a problem without its sizes. For each topology and environment, the table holds a
 * ranking: an entry with only candidates, and the problem that was tuned last. A candidate that
 * cuDNN compiles at run time carries its cuDNN kernel cache. Call these functions inside a
 * transaction. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* Returns the ranking of the problem's topology, which the caller frees, or NULL if there is none
 * or it is damaged. It gives only what another size may use: no kernel cache that was not verified
 * at a second size, and nothing for a graph that the reference cannot compute. */
Pretune__Entry *kernel_cache_sql_read(struct db *db, const Pretune__Environment *environment,
                                      const char *problem);

/* Returns a topology's ranking as it is stored, which the caller frees, or NULL if there is none or
 * it is damaged. */
Pretune__Entry *kernel_cache_sql_read_topology(struct db *db, int64_t environment_id,
                                               const char *topology);

/* Stores the record's ranking and returns true, if it wins over the stored one. A ranking with
 * verified kernels wins, and otherwise the larger one does. */
bool kernel_cache_sql_merge(struct db *db, int64_t environment_id, const Pretune__Record *record);

/* Adds the candidates of entry->topology to the stored ranking: before the stored ones if the entry
 * is measured, and otherwise after them. */
void kernel_cache_sql_write(struct db *db, const Pretune__Entry *entry);
