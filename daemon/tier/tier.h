/* The tier as a whole. In rounds, the node follows the records that others have written, and
 * publishes whatever no job has. Without an address, nothing here does anything. */
#pragma once

#include "daemon/db/sqlite/db.h"
#include "daemon/settings/settings.h"

void tier_start(void);
void tier_stop(void);

/* After a reload. */
void tier_review(const struct tier_settings *before);

/* The first runs inside a transaction, and the second afterwards on the loop. */
void tier_count(struct db *db, Pretune__Stats *stats);
void tier_read_stats(Pretune__Stats *stats);
