#include "proto/storage/checksums.h"

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* ---- The SQL functions. Stored checksums depend on them, so their results never change. ---- */

static uint64_t hash_number(uint64_t bits, uint64_t seed)
{
    bits = htole64(bits);
    return XXH3_64bits_withSeed(&bits, sizeof bits, seed);
}

static uint64_t hash_bytes(sqlite3_value *value, uint64_t seed)
{
    const void *data = sqlite3_value_blob(value);

    return XXH3_64bits_withSeed(data ? data : "", data ? (size_t)sqlite3_value_bytes(value) : 0,
                                seed);
}

/* Each value's hash is seeded with its type and the hash of those before it. */
static uint64_t hash_values(int count, sqlite3_value **values)
{
    uint64_t hash = 0;

    for (int i = 0; i < count; i++) {
        int type = sqlite3_value_type(values[i]);
        hash += (uint64_t)type;
        if (type == SQLITE_INTEGER) {
            hash = hash_number((uint64_t)sqlite3_value_int64(values[i]), hash);
        } else if (type == SQLITE_FLOAT) {
            double real = sqlite3_value_double(values[i]);
            uint64_t bits;
            memcpy(&bits, &real, sizeof bits);
            hash = hash_number(bits, hash);
        } else {
            hash = hash_bytes(values[i], hash);
        }
    }
    return hash;
}

static void checksum_of(sqlite3_context *context, int count, sqlite3_value **values)
{
    sqlite3_result_int64(context, (int64_t)hash_values(count, values));
}

/* Hashes its first argument, as plan_set_data() does. A second argument is the seed. */
static void xxh3(sqlite3_context *context, int count, sqlite3_value **values)
{
    uint64_t seed = count > 1 ? (uint64_t)sqlite3_value_int64(values[1]) : 0;

    sqlite3_result_int64(context, count > 0 ? (int64_t)hash_bytes(values[0], seed) : 0);
}

/* The aggregate checksum_of_rows() is a sum, so the order of the rows does not matter. */
static void add_row(sqlite3_context *context, int count, sqlite3_value **values)
{
    uint64_t *sum = sqlite3_aggregate_context(context, sizeof *sum);

    if (sum)
        *sum += hash_values(count, values);
    else
        sqlite3_result_error_nomem(context);
}

static void end_rows(sqlite3_context *context)
{
    const uint64_t *sum = sqlite3_aggregate_context(context, 0);

    sqlite3_result_int64(context, sum ? (int64_t)*sum : 0);
}

static int define_functions(sqlite3 *db, char **message, const sqlite3_api_routines *routines)
{
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS;
    int code = sqlite3_create_function(db, "checksum_of", -1, flags, NULL, checksum_of, NULL, NULL);

    (void)message;
    (void)routines;
    if (code == SQLITE_OK)
        code = sqlite3_create_function(db, "xxh3", -1, flags, NULL, xxh3, NULL, NULL);
    if (code == SQLITE_OK)
        code = sqlite3_create_function(db, "checksum_of_rows", -1, flags, NULL, NULL, add_row,
                                       end_rows);
    return code;
}

void checksums_install(void)
{
    sqlite3_auto_extension((void (*)(void))define_functions);
}

/* ---- The searches ---- */

#define COUNT(rows) "(SELECT count(*) FROM " rows ")"
#define ONLY_IN(a, b) COUNT("(SELECT * FROM " a " EXCEPT SELECT * FROM " b ")")
#define DIFFERENCES(rows, copies) "max(" ONLY_IN(rows, copies) ", " ONLY_IN(copies, rows) ")"
#define UNSOUND(table) COUNT("pragma_integrity_check('" table "') WHERE integrity_check != 'ok'")
#define COPIED "(SELECT id FROM entry_copies)"

/* One fault can show in several ways, so each count is the largest of theirs. */
/* clang-format off */
const struct checksum_search checksum_searches[] = {
    {"definition in the schema", "definitions in the schema", true,
     "SELECT " ONLY_IN("schema_checksums", "(SELECT name, checksum_of(sql) FROM sqlite_master)")},
    {"environment", "environments", true,
     "SELECT max("
     COUNT("checked_environments WHERE " ROW_IS_DAMAGED) ", "
     DIFFERENCES("environments", "environment_copies") ", "
     UNSOUND("environments") " + " UNSOUND("environment_copies") " > 0)"},
    {"ban", "bans", true,
     "SELECT max("
     COUNT("checked_bans WHERE " ROW_IS_DAMAGED) ", "
     DIFFERENCES("bans", "ban_copies") ", "
     UNSOUND("bans") " + " UNSOUND("ban_copies") " > 0)"},
    {"pinned entry", "pinned entries", true,
     "SELECT max("
     COUNT("checked_entries WHERE id IN " COPIED " AND " ROW_IS_DAMAGED) ", "
     DIFFERENCES("results WHERE id IN " COPIED, "entry_copies") ", "
     DIFFERENCES("candidates WHERE entry IN " COPIED, "candidate_copies") " > 0, "
     COUNT("entry_copies c WHERE id IS NOT "
           "(SELECT id FROM entries WHERE environment = c.environment AND problem = c.problem)") ", "
     UNSOUND("entry_copies") " + " UNSOUND("candidate_copies") " > 0)"},
    {"list of lifted pins and bans", "lists of lifted pins and bans", false,
     "SELECT " COUNT("lifts WHERE " LIFTS_ARE_DAMAGED)},
    {"result that a pin has displaced", "results that pins have displaced", true,
     "SELECT " COUNT("displaced_entries WHERE " DISPLACED_IS_DAMAGED)},
    /* Their checksums cover only their data, so the index has to confirm their keys. */
    {"key of a kernel cache", "keys of kernel caches", true,
     "SELECT " COUNT("kernel_caches i INDEXED BY sqlite_autoindex_kernel_caches_1 WHERE NOT EXISTS "
                     "(SELECT 1 FROM kernel_caches NOT INDEXED WHERE rowid = i.rowid AND "
                     "environment = i.environment AND topology = i.topology)")},
    {"entry", "entries", false,
     "SELECT " COUNT("checked_entries WHERE id NOT IN " COPIED " AND " ROW_IS_DAMAGED)},
    {"plan", "plans", false,
     "SELECT " COUNT("plans WHERE " PLAN_IS_DAMAGED " OR entry IN "
                     "(SELECT id FROM checked_entries WHERE " PLANS_ARE_MISLABELLED ")")},
    {"kernel cache", "kernel caches", false,
     "SELECT " COUNT("kernel_caches WHERE " KERNEL_CACHE_IS_DAMAGED)},
    {NULL, NULL, false, NULL},
};
/* clang-format on */
