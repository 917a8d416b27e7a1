/* This module reads records from the database, and merges records into it. A record is all that is
 * known of one key (a type, a problem and an environment): its entry, plans, bans, lifts and kernel
 * caches. Bundles and the tier consist of records.
 *
 * The database ends up the same in whatever order records are merged, and however often. Call the
 * functions that take a `db` inside a transaction. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* Returns the key's record, which the caller frees. If the key has no entry, the record's entry is
 * only the key. Equal caches give equal records. A record that would be larger than
 * MAX_RECORD_BYTES comes without plans. */
Pretune__Record *records_read(struct db *db, const Pretune__Entry *key, bool with_plans);

/* Reads a record that is to leave this node. It has only the parts that record_validate_parts()
 * accepts, and is NULL if there are none. The status of `flaw` is STATUS_OK unless a part is left
 * out. */
Pretune__Record *records_read_valid(struct db *db, const Pretune__Entry *key, bool with_plans,
                                    struct error *flaw);

/* Adds the record's entry, plans, bans and kernel caches to the counts. */
void records_count(const Pretune__Record *record, Pretune__Contents *contents);

/* Merges a record that has passed record_validate(), and may alter it. Adds to the counts in
 * `imported`, and returns whether anything changed. */
bool records_merge(struct db *db, Pretune__Record *record, Pretune__Imported *imported);

/* Frees the record's plans and kernel caches. */
void records_drop_plans(Pretune__Record *record);

/* Merges a validated record from the tier, and may alter it. Its entry is ignored if ours is a
 * later state of the same search. Returns whether anything changed. */
bool records_merge_from_tier(struct db *db, Pretune__Record *theirs);

/* Merges like records_merge(), for a bundle that every node loads. What the record brings is not
 * published to the tier, but what was waiting to be published still is. */
bool records_merge_common(struct db *db, Pretune__Record *record, Pretune__Imported *imported);
