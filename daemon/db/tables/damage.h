/* This module decides what follows when a row fails its checksum.
 *
 * An entry, a plan or a kernel cache can be made again. It counts as missing, and goes on a list
 * from which daemon/cache/damage_removal.h removes it. An environment, a ban or a pin cannot be
 * made again, so the transaction fails, and a salvage restores the row from its copy.
 *
 * A mutex guards the list, so any thread may add to it. Call the functions that take a `db` inside
 * a transaction. */
#pragma once

#include "daemon/db/sqlite/db.h"

enum damaged_part {
    DAMAGED_ENTRY,
    DAMAGED_PLANS,
    DAMAGED_KERNEL_CACHE
};

/* Logs the damage and puts it on the list, unless it is there already. `id` is that of the entry,
 * or the kernel cache's rowid. */
void damage_note(enum damaged_part part, int64_t id, const char *problem);

/* Removes the entry's damaged plans, and returns how many. The entry becomes stale, so that the
 * next search builds them again. */
int64_t damage_remove_plans(struct db *db, int64_t entry_id);

/* Fails the transaction as if SQLite had found the file damaged. `what` is such as "a ban". */
void damage_fail(struct db *db, const char *what);

/* Runs the searches of proto/storage/checksums.h, and calls damage_fail() if one finds anything. */
void damage_search(struct db *db, bool only_vital);

struct damage_note {
    enum damaged_part part;
    int64_t id;
};

/* Has `on_noted` called after each new note, on the thread that has made it and with the mutex
 * held. */
void damage_watch(void (*on_noted)(void));

/* Returns the notes so far, which the module owns. They stay in place until damage_forget() drops
 * the first `count`. */
const struct damage_note *damage_notes(size_t *count);
void damage_forget(size_t count);
