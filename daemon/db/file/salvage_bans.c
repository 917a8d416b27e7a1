#include "daemon/db/file/salvage_bans.h"

#include <string.h>

#include "daemon/db/tables/entry_sql.h"
#include "daemon/db/tables/loss_sql.h"
#include "proto/base/clock.h"
#include "proto/problem/key.h"
#include "proto/storage/checksums.h"

#define CAUSE "a ban was damaged, and this is what is known of it"

enum column {
    ENVIRONMENT,
    PROBLEM,
    FAMILY,
    ALGO_ID,
    KNOBS,
    GPU,
    IS_USABLE
};

/* A damaged row's knobs cannot be trusted, so it bans its whole engine. Nor can the index's, if
 * there is a damaged row for that engine. */
static const char remains_sql[] =
    "WITH remains AS ("
    " SELECT environment, problem, family, algo_id, '{}' AS knobs FROM damaged_bans d"
    " WHERE NOT EXISTS (SELECT 1 FROM bans b WHERE b.checksum = d.checksum OR"
    "  (b.environment, b.problem, b.family, b.algo_id, b.knobs) ="
    "  (d.environment, d.problem, d.family, d.algo_id, d.knobs))"
    " UNION SELECT environment, problem, family, algo_id,"
    "  iif(json_valid(knobs) AND (environment, problem, family, algo_id) NOT IN"
    "   (SELECT environment, problem, family, algo_id FROM damaged_bans), knobs, '{}')"
    " FROM (SELECT environment, problem, family, algo_id, knobs FROM indexed_bans"
    "  EXCEPT SELECT environment, problem, family, algo_id, knobs FROM bans)) "
    "SELECT environment, problem, family, algo_id, knobs, coalesce(gpu, 'an unknown GPU'),"
    " gpu IS NOT NULL AND typeof(algo_id) = 'integer' AND family GLOB '[a-z]*' AND"
    " family NOT GLOB '*[^a-z0-9_]*' "
    "FROM remains LEFT JOIN environments ON id = environment ORDER BY 1, 2, 3, 4, 5";

/* It is an operator's, since that kind also covers candidates with more knobs. */
static void add_ban(struct db *db, sqlite3_stmt *row, const char *type)
{
    int64_t id = DB_RUN(
        db,
        "INSERT OR IGNORE INTO bans (environment, problem, family, algo_id, knobs, type, cause, "
        "origin, created_unix_ms, by_operator, algo) "
        "VALUES (?1, ?2, ?3, ?4, ?5, ?6, '" CAUSE "', 'a salvage', ?7, 1, coalesce((SELECT algo "
        "FROM candidates WHERE family = ?3 AND algo_id = ?4 AND entry IN "
        "(SELECT id FROM entries WHERE type = ?6)), "
        "iif(?3 = 'cudnn', 'cudnn_engine_' || ?4, ''))) RETURNING rowid",
        DB_INT(sqlite3_column_int64(row, ENVIRONMENT)), DB_TEXT(db_peek(row, PROBLEM)),
        DB_TEXT(db_peek(row, FAMILY)), DB_INT(sqlite3_column_int64(row, ALGO_ID)),
        DB_TEXT(db_peek(row, KNOBS)), DB_TEXT(type), DB_INT(clock_unix_ms()));

    DB_RUN(db, CHECKSUMS_SET_BANS " WHERE rowid = ?", DB_INT(id));
}

static void rebuild(struct db *db, sqlite3_stmt *row)
{
    const char *problem = db_peek(row, PROBLEM);
    const char *knobs = db_peek(row, KNOBS);
    struct problem_key key;
    struct error ignored;
    bool is_usable = key_read(problem, &key, &ignored) && strcmp(key.canonical, problem) == 0 &&
                     sqlite3_column_int(row, IS_USABLE);

    if (is_usable)
        add_ban(db, row, key.type->name);
    key_free(&key);
    loss_sql_name(db, "the ban of %.30s engine %.20s with %s%.120s for %.300s on %.60s %s",
                  db_peek(row, FAMILY), db_peek(row, ALGO_ID),
                  strcmp(knobs, "{}") == 0 ? "any knobs" : "the knobs ",
                  strcmp(knobs, "{}") == 0 ? "" : knobs, problem, db_peek(row, GPU),
                  is_usable ? "was made from the remains of a damaged one; check that it is right"
                            : "is lost, and the damage may have changed these words");
}

void salvage_rebuild_bans(struct db *db)
{
    sqlite3_stmt *row = db_bind(db, remains_sql, NULL, 0);

    while (db_step(db, row))
        rebuild(db, row);
}
