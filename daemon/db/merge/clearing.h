/* This module removes what `pretune clear` selects: entries with their plans, kernel caches and
 * rows of the backlog. Pinned entries and bans go only if the request says so, and then leave
 * lifts.
 *
 * Call it inside a transaction. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* `type` is the canonical name of the request's type, or empty for all. The caller frees the
 * counts. */
Pretune__Cleared *clearing_run(struct db *db, const char *type, const Pretune__ClearRequest *asked);
