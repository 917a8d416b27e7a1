/* This module reads and writes the table `bans`, which has one row for each banned choice of a
 * problem in an environment. It only stores bans: daemon/policy/pins_and_bans.h applies them.
 *
 * A ban is held as a candidate. One for a fault has the outcome BANNED, and an operator's is a
 * pattern with the outcome EXCLUDED. A fault ban names the version of the family that faulted, and
 * for our own kernels it ends with the next version.
 *
 * Call these functions inside a transaction. A damaged ban fails the transaction, so that no answer
 * is ever given without it. A key is an entry that gives the type, the problem and the
 * environment. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* Returns the bans that are in force, which the caller frees. It leaves out those that a later
 * version of their family has ended. */
struct candidates ban_sql_read(struct db *db, int64_t environment_id, const char *problem);

/* Returns all stored bans, also the ended ones, since nodes with an earlier version still need
 * them. They come in a record without an entry, in the form of record_bans_arrange(). The caller
 * frees it. */
Pretune__Record *ban_sql_read_record(struct db *db, int64_t environment_id, const char *problem);

/* Stores the ban, unless the stored ban of that choice wins. An operator's ban wins over one for a
 * fault, then the later family version wins, and then the later ban. Returns true if it has stored
 * it. */
bool ban_sql_merge(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                   const Pretune__Ban *ban);

/* Bans each of key->candidates as of now. `origin` says who or what has banned them. */
void ban_sql_write(struct db *db, const Pretune__Entry *key, const char *origin);

/* Removes the ban of exactly that choice. It stores no lift; daemon/db/merge/lifts.h does that. */
void ban_sql_delete(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                    const Pretune__Candidate *choice);
