/* The database's checksums, which the daemon and `pretune doctor` both verify. The views of
 * schema/010_checksums.sql say what each one covers. Only programs that link SQLite use this. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

/* The first format of the database that has them. */
#define CHECKSUMS_FORMAT 10

/* Gives every connection that is opened afterwards the SQL functions that the views use. */
void checksums_install(void);

/* Each of these statements declares rows intact as they are. A WHERE clause may follow. */
#define CHECKSUMS_SET_ENVIRONMENTS        \
    "UPDATE environments SET checksum = " \
    "(SELECT actual FROM checked_environments WHERE id = environments.id)"
#define CHECKSUMS_SET_BANS \
    "UPDATE bans SET checksum = (SELECT actual FROM checked_bans WHERE id = bans.rowid)"
#define CHECKSUMS_SET_ENTRIES                          \
    "UPDATE entries SET (checksum, plans_checksum) = " \
    "(SELECT actual, plans_actual FROM checked_entries WHERE id = entries.id)"

/* This one does so for the definitions of the tables, indexes, views and triggers. */
#define CHECKSUMS_SET_SCHEMA                                                         \
    "DELETE FROM schema_checksums;"                                                  \
    "INSERT INTO schema_checksums SELECT name, checksum_of(sql) FROM sqlite_master " \
    "WHERE name NOT LIKE 'sqlite%'"

#define CHECKSUMS_DELETE_COPIES                               \
    "DELETE FROM environment_copies; DELETE FROM ban_copies;" \
    "DELETE FROM entry_copies; DELETE FROM candidate_copies"

/* Conditions on a row of a checked_ view, of `plans` and of `kernel_caches`. */
#define ROW_IS_DAMAGED "checksum IS NOT actual"
#define PLANS_ARE_MISLABELLED "plans_actual NOT IN (0, coalesce(plans_checksum, 0))"
#define PLAN_IS_DAMAGED "checksum IS NOT xxh3(data)"
#define KERNEL_CACHE_IS_DAMAGED "checksum IS NOT xxh3(candidates)"

/* The same for a row of `lifts` and of `displaced_entries`. These follow record_key_checksum(),
 * which makes their checksums. The first is also combined with a time by exclusive or, which SQL
 * lacks. */
/* clang-format off */
#define KEYED_HASH(data, key)                                                            \
    "(SELECT xxh3(" data ", xxh3(printf('%s\n%d %d %d %s %s\n%s\n', gpu, "               \
    "compute_capability, sm_count, profile, cudnn_id, cublaslt_id, " key ".type) || "    \
    key ".problem)) FROM environments v WHERE v.id = " key ".environment)"
#define LIFTS_ARE_DAMAGED                                                                \
    "iif(checksum IS NULL, bans IS NOT NULL, "                                           \
    "(checksum | pin_unix_ms) & ~(checksum & pin_unix_ms) IS NOT " KEYED_HASH("bans", "lifts") ")"
#define DISPLACED_IS_DAMAGED                                                             \
    "checksum IS NOT (SELECT " KEYED_HASH("result", "e") " FROM entries e WHERE e.id = entry)"
/* clang-format on */

/* A search for one kind of damage in a database of the latest format. */
struct checksum_search {
    const char *one, *many; /* what it counts */
    /* The daemon runs it at its start, since it reads little and what it finds takes a salvage. */
    bool is_vital;
    const char *count_sql;
};

/* The last has no SQL. A damaged schema can break the other searches, so its own comes first. */
extern const struct checksum_search checksum_searches[];
