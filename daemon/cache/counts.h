/* Hit and miss counts. They gather in memory and reach the database within a tenth of a second. */
#ifndef DAEMON_CACHE_COUNTS_H
#define DAEMON_CACHE_COUNTS_H

#include "daemon/cache/index.h"

void counts_start(void);
void counts_hit(const struct slot *slot, bool with_plan);
void counts_miss(const struct slot *slot);

/* Any task submitted after this sees every count so far. */
void counts_flush(void);

/* Reads the types' figures and the number of bans, inside a transaction. */
void counts_read(struct db *db, Pretune__Stats *stats);

#endif
