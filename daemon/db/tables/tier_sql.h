/* This module stores what the node has published to the tier, which is the Valkey or Redis server
 * that a fleet shares, and how far it has followed the tier's changes.
 *
 * A key is an entry with only a type, a problem and an environment. Each key has two states: one
 * for its entry, and one for its bans and lifts, which are published whether or not it has an
 * entry. Call these functions inside a transaction. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* The values of entries.sharing and rule_sharing.sharing. Any write of an entry, a ban or a lift
 * makes it unpublished. */
enum sharing {
    SHARING_UNPUBLISHED,
    SHARING_PUBLISHED,
    SHARING_NEVER /* it is from a bundle that every node loads, or from a program */
};

/* Sets both states of the key, except that SHARING_NEVER applies to the entry alone. */
void tier_sql_mark(struct db *db, const Pretune__Entry *key, enum sharing sharing);

/* Each of these sets one of the two states. */
void tier_sql_mark_entry(struct db *db, int64_t environment_id, const char *problem,
                         enum sharing sharing);
void tier_sql_mark_bans(struct db *db, int64_t environment_id, const char *problem,
                        enum sharing sharing);

/* A position among the keys. All zeros is the start. */
struct tier_sql_cursor {
    int64_t bans_id, entry_id;
};

/* Returns the next key with something unpublished, or NULL after the last, and moves the cursor on.
 * Keys with unpublished bans or lifts come first. The caller frees the key. */
Pretune__Entry *tier_sql_next_unpublished(struct db *db, struct tier_sql_cursor *cursor);

/* Returns the next key whose bans and lifts are published, and moves the cursor on. After the last
 * it starts over, so it returns NULL only if there is none. The caller frees the key. */
Pretune__Entry *tier_sql_next_published_bans(struct db *db, struct tier_sql_cursor *cursor);

uint64_t tier_sql_count_unpublished(struct db *db);

/* Stores the identity of the tier, and returns the last of its changes that has been followed.
 *
 * The identity differs from the stored one whenever the server may have lost its data. Then
 * everything published becomes unpublished again. Publishing a key also fetches it, so following
 * can start at `newest_change`. It starts at 0 if there are entries that are never published. */
int64_t tier_sql_identify(struct db *db, const char *identity, int64_t newest_change);

/* Stores that the tier's changes have been followed up to this one. */
void tier_sql_note_change(struct db *db, int64_t change);
