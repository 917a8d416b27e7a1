/* This module reads and writes the table `displaced_entries`, which holds results that have lost a
 * merge only because of a pin.
 *
 * A pinned entry wins every merge, also against a better result. That result is saved beside it,
 * and replaces it when the pin is lifted. Otherwise the cache would depend on whether the result or
 * the lift had come first. Call the functions that take a `db` inside a transaction. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* Makes an entry in memory what it would be without its pin. */
void displaced_sql_drop_pin(Pretune__Entry *entry);

/* Call it after a merge, once the winner is stored. If the winner is pinned, and the loser would
 * win or add plans were neither pinned, it saves the loser and returns true. */
bool displaced_sql_save(struct db *db, int64_t environment_id, const Pretune__Entry *winner,
                        const Pretune__Entry *loser);

/* Removes the pin of the key's stored entry, and merges into it what the pin has displaced. */
void displaced_sql_restore(struct db *db, int64_t environment_id, const Pretune__Entry *key);
