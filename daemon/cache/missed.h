/* The problems that programs asked for and did not wait for, kept for `pretune warm --missed`. The
 * list is bounded: the row that was added longest ago makes room. */
#ifndef DAEMON_CACHE_MISSED_H
#define DAEMON_CACHE_MISSED_H

#include "daemon/cache/db.h"
#include "proto/key.h"

/* From the loop. Everything is only borrowed. */
void missed_keep(const char *gpu, const Pretune__LibrarySet *libraries,
                 const struct problem_key *key);

/* The rest run inside a transaction. */

/* Removes what the entry, which has just been written with this id, answers. */
void missed_settle(struct db *db, const Pretune__Entry *entry, int64_t entry_id);

/* The caller frees the page. */
Pretune__MissedListing *missed_list(struct db *db, int64_t after_id);

/* `type` is empty for all. */
void missed_clear(struct db *db, const char *type);

#endif
