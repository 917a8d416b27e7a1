/* A pinned entry wins every merge, also against a better result. That result is kept beside it, and
 * takes its place when the pin is lifted. Otherwise the cache would depend on whether the result or
 * the lift had come first. Call the functions that take a database inside a transaction. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* Makes an entry in memory what it would be without its pin. */
void displaced_sql_drop_pin(Pretune__Entry *entry);

/* Follows a merge, once the winner is stored. Keeps the loser if it would add to the winner without
 * their pins, and returns whether it has. */
bool displaced_sql_keep(struct db *db, int64_t environment_id, const Pretune__Entry *winner,
                        const Pretune__Entry *loser);

/* Removes the pin of the key's stored entry, and merges into it what the pin has displaced. */
void displaced_sql_restore(struct db *db, int64_t environment_id, const Pretune__Entry *key);
