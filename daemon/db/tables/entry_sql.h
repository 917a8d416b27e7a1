/* This module reads and writes entries, in the tables `entries`, `candidates` and `plans`. An entry
 * is the stored result of tuning one problem in one environment: a ranking of candidates, and the
 * cuDNN plans that were built for them.
 *
 * Call these functions inside a transaction. The caller frees the messages and texts that they
 * return. Reading verifies the checksums, and damage.h says what follows if one is wrong. */
#pragma once

#include "daemon/db/tables/environment_sql.h"
#include "daemon/policy/candidates.h"

/* A condition on a row of `entries`. Pinned entries have a copy, and both the row and the absence
 * of a copy must say that it is unpinned, so that damage never gets a pin deleted. */
#define ENTRY_IS_UNPINNED                                                    \
    "NOT EXISTS (SELECT 1 FROM entry_copies c WHERE c.id = entries.id) AND " \
    "(pinned_unix_ms = 0 OR NOT EXISTS (SELECT 1 FROM candidates WHERE entry = id AND pinned))"

/* Returns the candidate's knobs as the tables hold them: a JSON object, sorted by name. */
char *entry_sql_knobs_json(const Pretune__Candidate *candidate);

/* Reads a row that starts with family, algo_id and knobs into a candidate with only those. */
Pretune__Candidate *entry_sql_read_choice(sqlite3_stmt *row);

/* Reads a row that starts with ENVIRONMENT_COLUMNS, type and problem into an entry with only
 * those. */
Pretune__Entry *entry_sql_read_key(sqlite3_stmt *row);

/* Returns the entry's id, or 0 if there is none. */
int64_t entry_sql_find_entry(struct db *db, int64_t environment_id, const char *problem);

/* Helps to explain a miss. If the problem has an entry on the same GPU model, it returns the
 * versions of the libraries that this was tuned with, as text for people. Otherwise it returns
 * NULL. */
char *entry_sql_other_libraries(struct db *db, const Pretune__Environment *environment,
                                const char *problem);

/* Returns only the type, the problem and the environment of an entry, or NULL if there is none. */
Pretune__Entry *entry_sql_read_key_of(struct db *db, int64_t id);

/* Returns NULL if there is no such entry, or it is damaged. If only plans are damaged, the entry
 * comes without them and is marked stale. */
Pretune__Entry *entry_sql_read_entry(struct db *db, int64_t id, bool with_plans);

/* Stores the entry with its candidates and plans, and returns its id. One that replaces a stored
 * entry keeps that one's id and hits. */
int64_t entry_sql_write_entry(struct db *db, int64_t environment_id, const Pretune__Entry *entry);

/* Returns a hash of each problem that has an entry or a ban on that GPU model. */
Pretune__Digest *entry_sql_digest(struct db *db, const char *gpu);

/* Returns a page of the entries after that id, without plans. `type` is empty for all types. */
Pretune__Listing *entry_sql_list(struct db *db, const char *type, int64_t after_id);
