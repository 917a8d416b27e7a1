/* This module starts and stops the tier, and keeps the node caught up with it. The tier is a Valkey
 * or Redis server through which the nodes of a fleet share their results.
 *
 * In regular rounds, the node follows the records that other nodes have written, and publishes
 * whatever no job has published. One round runs at a time, and what fails is left for the next. If
 * the settings give no address, nothing here does anything. All but tier_count() run on the
 * loop. */
#pragma once

#include "daemon/db/sqlite/db.h"
#include "daemon/settings/settings.h"

void tier_start(void);
void tier_stop(void);

/* Applies reloaded settings. `before` holds the previous ones. */
void tier_apply_settings(const struct tier_settings *before);

/* Adds the tier's part to the statistics, with the count of unpublished keys. Call it inside a
 * transaction. */
void tier_count(struct db *db, Pretune__Stats *stats);

/* Fills in the rest of that part afterwards. */
void tier_read_stats(Pretune__Stats *stats);
