/* Records to and from the database. Call these inside a transaction. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

/* `key` gives a type, a problem and an environment. Equal caches give equal records, which the
 * caller frees. One that would be past MAX_RECORD_BYTES comes without plans. */
Pretune__Record *records_read(struct db *db, const Pretune__Entry *key, bool with_plans);

/* The same for a record that is to leave this node. It has only the part that
 * record_validate_parts() takes, and is NULL if that is nothing. The status of `flaw` is STATUS_OK
 * unless a part is left out. */
Pretune__Record *records_read_sound(struct db *db, const Pretune__Entry *key, bool with_plans,
                                    struct error *flaw);

void records_count(const Pretune__Record *record, Pretune__Contents *contents);

/* Takes a record that has passed record_validate(), and may alter it. The cache ends the same in
 * whatever order records come. Adds to the tally, and returns whether anything changed. */
bool records_merge(struct db *db, Pretune__Record *record, Pretune__Imported *imported);

/* Takes the plans and the kernel caches out. */
void records_drop_plans(Pretune__Record *record);

/* Merges a vetted record from the tier, and may alter it. Returns whether anything changed. */
bool records_merge_from_tier(struct db *db, Pretune__Record *theirs);

/* The same as records_merge(), for a record that every node loads. The tier is owed no more than it
 * was before. */
bool records_merge_common(struct db *db, Pretune__Record *record, Pretune__Imported *imported);
