/* Entries as rows of the database. Call these inside a transaction. The caller frees the
 * messages that they return. Reading verifies the checksums, with what damage.h says follows. */
#pragma once

#include "daemon/db/sqlite/db.h"
#include "daemon/policy/candidates.h"

#define ENVIRONMENT_KEY "gpu, compute_capability, sm_count, profile, cudnn_id, cublaslt_id"
#define ENVIRONMENT_COLUMNS ENVIRONMENT_KEY ", cudnn_version, cublaslt_version"
#define ENVIRONMENT_KEY_VALUES(e)                                              \
    DB_TEXT((e)->gpu), DB_INT((e)->compute_capability), DB_INT((e)->sm_count), \
        DB_INT((e)->profile), DB_TEXT((e)->cudnn_id), DB_TEXT((e)->cublaslt_id)

/* A condition on a row of `entries`. It takes both the row and its copy to say so. */
#define ENTRY_IS_UNPINNED                                                    \
    "NOT EXISTS (SELECT 1 FROM entry_copies c WHERE c.id = entries.id) AND " \
    "(pinned_unix_ms = 0 OR NOT EXISTS (SELECT 1 FROM candidates WHERE entry = id AND pinned))"

char *entry_sql_knobs_json(const Pretune__Candidate *candidate);
/* NULL if the column is empty. */
void *entry_sql_read_message(sqlite3_stmt *row, int column, const ProtobufCMessageDescriptor *type);
/* From a row that starts with family, algo_id and knobs. */
Pretune__Candidate *entry_sql_read_identity(sqlite3_stmt *row);
/* From a row that starts with ENVIRONMENT_COLUMNS, and for the second goes on with type and
 * problem. */
Pretune__Environment *entry_sql_read_environment(sqlite3_stmt *row);
Pretune__Entry *entry_sql_read_key(sqlite3_stmt *row);
int64_t entry_sql_write_environment(struct db *db, const Pretune__Environment *environment);

/* Both return 0 if there is no such row. */
int64_t entry_sql_find_environment(struct db *db, const Pretune__Environment *environment);
int64_t entry_sql_find_entry(struct db *db, int64_t environment_id, const char *problem);

/* For a problem with no entry: the versions that it has one for on the same GPU, or NULL. */
char *entry_sql_other_libraries(struct db *db, const Pretune__Environment *environment,
                                const char *problem);

/* Both return NULL if there is no such entry. The second also does for a damaged one, and one that
 * has damaged plans comes without those and is stale. */
Pretune__Entry *entry_sql_read_key_of(struct db *db, int64_t id);
Pretune__Entry *entry_sql_read_entry(struct db *db, int64_t id, bool with_plans);

/* An entry that is there already keeps its id and its hits. Returns the id. */
int64_t entry_sql_write_entry(struct db *db, int64_t environment_id, const Pretune__Entry *entry);

Pretune__Digest *entry_sql_digest(struct db *db, const char *gpu);

/* `type` is empty for all. */
Pretune__Listing *entry_sql_list(struct db *db, const char *type, int64_t after_id);
void entry_sql_clear(struct db *db, const char *type, const Pretune__ClearRequest *asked,
                     Pretune__Cleared *cleared);
