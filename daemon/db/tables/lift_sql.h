/* This module reads and writes the table `lifts`, which remembers the pins and bans that were taken
 * back; daemon/db/merge/lifts.h explains why. A row holds a record without an entry: the lifts of
 * one problem in one environment, and those of its bans that the table `bans` has no row for.
 *
 * A damaged row counts as missing, and so lifts nothing. Call these functions inside a
 * transaction. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* Returns NULL if there is no intact row, and else a record whose `lifts` is set. The caller frees
 * it. */
Pretune__Record *lift_sql_read(struct db *db, int64_t environment_id, const Pretune__Entry *key);
void lift_sql_write(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                    const Pretune__Record *record);

/* Says whether any row is damaged. With `removes`, it also deletes each such row and records a
 * loss. */
bool lift_sql_find_damage(struct db *db, bool removes);
