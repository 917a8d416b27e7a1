/* This module has the SQL that computes and verifies the checksums in the database. The daemon and
 * `pretune doctor` share it. The views in schema/010_checksums.sql say what each checksum covers.
 *
 * It opens no database and runs no statement itself. Only programs that link SQLite may use it. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

/* The first format of the database that has them. */
#define CHECKSUMS_FORMAT 10

/* Gives every connection that is opened afterwards the SQL functions that the views use. */
void checksums_install(void);

/* Each of these statements recomputes the checksums of a table's rows, and so declares them intact
 * as they are. A WHERE clause may follow. */
#define CHECKSUMS_SET_ENVIRONMENTS        \
    "UPDATE environments SET checksum = " \
    "(SELECT actual FROM checked_environments WHERE id = environments.id)"
#define CHECKSUMS_SET_BANS \
    "UPDATE bans SET checksum = (SELECT actual FROM checked_bans WHERE id = bans.rowid)"
#define CHECKSUMS_SET_ENTRIES                          \
    "UPDATE entries SET (checksum, plans_checksum) = " \
    "(SELECT actual, plans_actual FROM checked_entries WHERE id = entries.id)"

/* This recomputes the checksums of the definitions of the tables, indexes, views and triggers. */
#define CHECKSUMS_SET_SCHEMA                                                         \
    "DELETE FROM schema_checksums;"                                                  \
    "INSERT INTO schema_checksums SELECT name, checksum_of(sql) FROM sqlite_master " \
    "WHERE name NOT LIKE 'sqlite%'"

#define CHECKSUMS_DELETE_COPIES                               \
    "DELETE FROM environment_copies; DELETE FROM ban_copies;" \
    "DELETE FROM entry_copies; DELETE FROM candidate_copies"

/* These are conditions for a WHERE clause. ROW_IS_DAMAGED applies to a checked_ view,
 * PLANS_ARE_MISLABELLED to `checked_entries`, and the other two to `plans` and `kernel_caches`. */
#define ROW_IS_DAMAGED "checksum IS NOT actual"
#define PLANS_ARE_MISLABELLED "plans_actual NOT IN (0, coalesce(plans_checksum, 0))"
#define PLAN_IS_DAMAGED "checksum IS NOT xxh3(data)"
#define KERNEL_CACHE_IS_DAMAGED "checksum IS NOT xxh3(candidates)"

/* These are the conditions for `lifts` and `displaced_entries`. They repeat in SQL what
 * record_key_checksum() computes. The checksum of a row of `lifts` is also combined with a time by
 * exclusive or, for which SQLite has no operator. */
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
    const char *one, *many; /* the noun for what it counts */
    /* The daemon runs a vital search at its start, since it reads little, and what it finds can be
     * repaired only by a salvage. */
    bool is_vital;
    const char *count_sql;
};

/* The last item has no SQL. A damaged schema can break the other searches, so the search of the
 * schema comes first. */
extern const struct checksum_search checksum_searches[];
