/* This module takes back pins and bans, and merges the bans that come from other nodes.
 *
 * A lift is the stored fact that a pin or a ban was taken back. It needs no entry, it outlives
 * `clear` and eviction, and it travels in records, so that no bundle and no tier brings the pin or
 * the ban in again.
 *
 * Call these functions inside a transaction. A key is an entry of which only the type, the problem
 * and the environment count. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* Adds all stored bans and lifts of the record's key to it, in the form of
 * record_bans_arrange(). */
void lifts_read_into(struct db *db, int64_t environment_id, Pretune__Record *record);

/* Returns the time up to which the key's pins are lifted, or 0. A new pin needs a later time. */
int64_t lifts_read_pin_time(struct db *db, const Pretune__Entry *key);

/* Removes the pin from an entry that is about to be stored, if that pin has been lifted. */
void lifts_apply_to(struct db *db, Pretune__Entry *entry);

/* Merges the bans and lifts of a validated record, and removes the stored pin and bans that are now
 * lifted. Adds to the counts in `imported`, and returns whether anything changed. */
bool lifts_merge(struct db *db, const Pretune__Record *theirs, Pretune__Imported *imported);

/* Lifts the key's pin, if it has one. */
void lifts_unpin(struct db *db, const Pretune__Entry *key);

/* Lifts and removes the stored bans of the choices in key->candidates. */
void lifts_unban(struct db *db, const Pretune__Entry *key);

/* These store a lift for the key's pin, and for all of its bans. The caller then removes the rows.
 */
void lifts_prepare_removing_entry(struct db *db, int64_t environment_id, const Pretune__Entry *key);
void lifts_prepare_removing_bans(struct db *db, int64_t environment_id, const Pretune__Entry *key);
