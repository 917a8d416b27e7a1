/* This module keeps the database within the setting db-size. When the database grows past that, it
 * deletes rows until nine tenths of the limit are in use. Whatever does not recur goes before
 * anything that does, so that a flood of new sizes displaces nothing of use. Among those that
 * recur, stored plans go first, then kernel caches, then entries. Plans and entries go in the order
 * of least use, and kernel caches in that of their rows. A pinned entry and its plans always stay.
 *
 * One eviction runs at a time. It deletes in small transactions, so that other writes get through,
 * and refreshes the index after each. Call these functions on the loop. */
#pragma once

#include "proto/base/error.h"

/* Rows are evicted only between these two calls. A transaction in progress is still completed. */
void eviction_start(void);
void eviction_stop(void);

/* Takes the database's size after a write, and begins an eviction if that is past the limit. */
void eviction_note_size(uint64_t used_bytes);

/* Call it after a reload, which may have changed db-size. */
void eviction_apply_settings(void);

/* Sets the size, the limit, and the numbers of plans and entries that this daemon has evicted. */
void eviction_read_stats(Pretune__DatabaseStats *stats);
