/* What follows when a row fails its checksum. An entry or a plan can be made again, so it counts as
 * missing and is removed. An environment, a ban or a pin cannot, so the transaction fails, and a
 * salvage restores the row from its copy. */
#pragma once

#include "daemon/db/sqlite/db.h"

enum damaged_part {
    DAMAGED_ENTRY,
    DAMAGED_PLANS,
    DAMAGED_KERNEL_CACHE
};

/* From any thread: logs the damage, and has the writer remove it. `id` is that of the entry, or the
 * kernel cache's rowid. */
void damage_note(enum damaged_part part, int64_t id, const char *problem);

/* Removes the entry's damaged plans, and returns how many. The entry becomes stale, so that the
 * next search builds them again. */
int64_t damage_remove_plans(struct db *db, int64_t entry_id);

/* Fails the transaction as if SQLite had found the file damaged. `what` is such as "a ban". */
void damage_fail(struct db *db, const char *what);

/* Does the same if a search of proto/storage/checksums.h finds anything. */
void damage_search(struct db *db, bool only_vital);

struct damage_note {
    enum damaged_part part;
    int64_t id;
};

/* `on_noted` is called after each new note, on the thread that has made it. */
void damage_watch(void (*on_noted)(void));

/* Returns the notes so far. They stay in place until damage_forget() drops the first `count`. */
const struct damage_note *damage_notes(size_t *count);
void damage_forget(size_t count);
