/* The table of lifts. A key's row holds a record without an entry: the key's lifts, and those of
 * its bans that the table of bans has no row for. A damaged row counts as missing, which lifts
 * nothing. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* Call these two inside a transaction. The first returns NULL if there is no sound row, and else a
 * record whose `lifts` is set, which the caller frees. */
Pretune__Record *lift_sql_read(struct db *db, int64_t environment_id, const Pretune__Entry *key);
void lift_sql_write(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                    const Pretune__Record *record);

/* Says whether any row is damaged. If it `removes` them, it names each among the losses. */
bool lift_sql_find_damage(struct db *db, bool removes);
