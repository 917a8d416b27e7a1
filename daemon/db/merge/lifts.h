/* A lift is the stored fact that a pin or a ban was taken back. It needs no entry, it outlives
 * `clear` and eviction, and it travels in records, so that no bundle and no tier brings the pin or
 * the ban in again. Call these inside a transaction. A key is an entry of which only the type, the
 * problem and the environment count. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* Gives the record all the bans and lifts of its key, in the form of ban_set_arrange(). */
void lifts_read_into(struct db *db, int64_t environment_id, Pretune__Record *record);

/* The key's pins are lifted up to this time, so a new one needs a later time. It is 0 if none is.
 */
int64_t lifts_read_pin_time(struct db *db, const Pretune__Entry *key);

/* Removes the pin from an entry that is about to be stored, if that pin has been lifted. */
void lifts_apply_to(struct db *db, Pretune__Entry *entry);

/* Merges the bans and lifts of a vetted record, and removes the stored pin and bans that are
 * lifted. Adds to the tally, and returns whether anything changed. */
bool lifts_merge(struct db *db, const Pretune__Record *theirs, Pretune__Imported *imported);

/* Lifts the key's pin, if it has one. */
void lifts_unpin(struct db *db, const Pretune__Entry *key);

/* Lifts the stored bans of the choices that are the key's candidates. */
void lifts_unban(struct db *db, const Pretune__Entry *key);

/* Stores a lift for each pin and ban that entry_sql_clear() is about to remove. */
void lifts_prepare_clear(struct db *db, const char *type, const Pretune__ClearRequest *asked);
