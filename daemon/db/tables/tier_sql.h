/* What the database knows of the tier. Call these inside a transaction. A key is an entry with only
 * a type, a problem and an environment. Its rules are its bans and lifts, which are shared whether
 * or not it has an entry. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* As entries.sharing and rule_sharing.sharing have them. Any write makes its subject OWED. */
enum sharing {
    SHARING_OWED,
    SHARING_DONE,
    SHARING_NEVER /* it is from a bundle that every node loads, or from a program */
};

/* NEVER applies to the entry alone, and the others to the rules too. */
void tier_sql_mark(struct db *db, const Pretune__Entry *key, enum sharing sharing);

/* Marks the key OWED after a pin or a ban of it has been removed. */
void tier_sql_note_undoing(struct db *db, const Pretune__Entry *key);

/* Each marks only one part of a key. */
void tier_sql_mark_entry(struct db *db, int64_t environment_id, const char *problem,
                         enum sharing sharing);
void tier_sql_mark_rules(struct db *db, int64_t environment_id, const char *problem,
                         enum sharing sharing);

/* A place among the keys. All zeros is the start. */
struct tier_sql_cursor {
    int64_t rules_id, entry_id;
};

/* Each returns a key, which the caller frees, and moves the cursor on. The first goes through all
 * that is OWED, rules first, and then returns NULL. The second goes round the keys whose rules are
 * DONE, and returns NULL only if there is none. */
Pretune__Entry *tier_sql_next_owed(struct db *db, struct tier_sql_cursor *cursor);
Pretune__Entry *tier_sql_next_published_rules(struct db *db, struct tier_sql_cursor *cursor);

uint64_t tier_sql_count_owed(struct db *db);

/* Returns the last of the tier's changes that was followed. Another tier than the last, which a
 * server is once it may have lost its data, is owed everything. Publishing merges, so it is
 * followed from `newest_change`, unless there are entries that are never published. */
int64_t tier_sql_meet(struct db *db, const char *identity, int64_t newest_change);
void tier_sql_note_change(struct db *db, int64_t change);
