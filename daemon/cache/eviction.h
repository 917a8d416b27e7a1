/* Keeps the database within db-size. Past it, things go until nine tenths are left: first stored
 * plans, then kernel caches, then entries; the least used first, and nothing that is pinned. */
#pragma once

#include "proto/base/error.h"

/* Nothing goes before the first or after the second. */
void eviction_start(void);
void eviction_stop(void);

void eviction_note_size(uint64_t used_bytes);

/* Follows a change of db-size. */
void eviction_review(void);

void eviction_read_stats(Pretune__DatabaseStats *stats);
