#include "daemon/db/file/salvage_repair.h"

#include <inttypes.h>

#include "daemon/base/log.h"
#include "daemon/db/file/salvage_read.h"
#include "daemon/db/tables/damage.h"
#include "daemon/db/tables/entry_sql.h"
#include "daemon/db/tables/loss_sql.h"
#include "daemon/policy/record_validate.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/problem/key.h"
#include "proto/storage/checksums.h"
#include "proto/wire/message.h"

/* Runs and frees the statements, and returns how many rows the last one changed. */
static int64_t count_changes(struct db *db, char *sql)
{
    db_execute_and_free(db, sql);
    return db->failed ? 0 : sqlite3_changes64(db->handle);
}

/* ---- Environments and bans ---- */

/* Moves the table's damaged rows to the temporary table damaged_TABLE, and returns their number. */
static int64_t set_damaged_aside(struct db *db, const char *table)
{
    char *damaged = must_format(
        "%s WHERE rowid IN (SELECT id FROM checked_%s WHERE " ROW_IS_DAMAGED ")", table, table);
    int64_t count =
        count_changes(db, sqlite3_mprintf("INSERT INTO damaged_%s SELECT * FROM %s; DELETE FROM %s",
                                          table, damaged, damaged));

    free(damaged);
    return count;
}

/* Restores the table's rows from their copies. Returns true if none is missing now, which can be
 * known only if the table or its copies could be read whole. */
static bool restore(struct db *db, const char *table, const char *copies)
{
    int64_t damaged = set_damaged_aside(db, table);
    int64_t added = count_changes(
        db, sqlite3_mprintf("INSERT OR IGNORE INTO %s SELECT * FROM %s", table, copies));
    int64_t restored = added - set_damaged_aside(db, table);

    if (restored > 0)
        log_warning("%s restored from their copies: %" PRId64, table, restored);
    return (damaged == 0 && !salvage_read_is_incomplete(db, table)) ||
           (restored == added && restored >= damaged && !salvage_read_is_incomplete(db, copies));
}

/* Recreates lost environments from their index. If a key there is wrong, the checksums of the
 * environment's entries and bans will show it. */
static void rebuild_environments(struct db *db)
{
    sqlite3_stmt *row = db_bind(
        db,
        "INSERT OR IGNORE INTO environments (id, " ENVIRONMENT_COLUMNS ") SELECT *, "
        "coalesce((SELECT max(cudnn_version) FROM environments WHERE cudnn_id = i.cudnn_id), ''), "
        "coalesce((SELECT max(cublaslt_version) FROM environments "
        "WHERE cublaslt_id = i.cublaslt_id), '') "
        "FROM indexed_environments i RETURNING gpu, cudnn_id, cudnn_version",
        NULL, 0);

    while (db_step(db, row))
        if (!*db_peek(row, 2))
            loss_sql_describe(
                db,
                "the version of the cuDNN %.32s on %.60s is lost, so errata for certain "
                "versions miss its entries until a problem is tuned with it",
                db_peek(row, 1), db_peek(row, 0));
    db_execute(db, CHECKSUMS_SET_ENVIRONMENTS);
}

/* If the old file had no checksums, the migration has made them of rows that may have lacked their
 * environment. A ban that still does is marked as damaged, so that it is reported. */
static void repair_environments(struct db *db, bool had_checksums)
{
    db_execute(db, had_checksums ? "DELETE FROM environment_copies WHERE typeof(id) != 'integer'"
                                 : CHECKSUMS_DELETE_COPIES);
    if (!had_checksums || !restore(db, "environments", "environment_copies"))
        rebuild_environments(db);
    if (had_checksums)
        return;
    db_execute(db, CHECKSUMS_SET_ENTRIES);
    db_execute(db, CHECKSUMS_SET_BANS);
    DB_ASK(db,
           "UPDATE bans SET checksum = 0 WHERE environment NOT IN (SELECT id FROM environments)");
}

/* ---- Bans of which neither the row nor its copy is intact ---- */

#define REBUILT_BAN_CAUSE "a ban was damaged, and this is what is known of it"

/* The columns of remains_sql. */
enum remains_column {
    ENVIRONMENT,
    PROBLEM,
    FAMILY,
    ALGO_ID,
    KNOBS,
    GPU,
    IS_USABLE
};

/* Selects what the index and the temporary table damaged_bans still name, unless an intact ban
 * accounts for it. A damaged row's knobs cannot be trusted, so its whole engine is banned. Nor can
 * the index's knobs, if there is a damaged row for that engine. */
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

/* The ban is stored as an operator's, since that kind also covers candidates with more knobs. */
static void add_ban(struct db *db, sqlite3_stmt *row, const char *type)
{
    int64_t id = DB_RUN(
        db,
        "INSERT OR IGNORE INTO bans (environment, problem, family, algo_id, knobs, type, cause, "
        "origin, created_unix_ms, by_operator, algo) "
        "VALUES (?1, ?2, ?3, ?4, ?5, ?6, '" REBUILT_BAN_CAUSE
        "', 'a salvage', ?7, 1, coalesce((SELECT algo "
        "FROM candidates WHERE family = ?3 AND algo_id = ?4 AND entry IN "
        "(SELECT id FROM entries WHERE type = ?6)), "
        "iif(?3 = 'cudnn', 'cudnn_engine_' || ?4, ''))) RETURNING rowid",
        DB_INT(sqlite3_column_int64(row, ENVIRONMENT)), DB_TEXT(db_peek(row, PROBLEM)),
        DB_TEXT(db_peek(row, FAMILY)), DB_INT(sqlite3_column_int64(row, ALGO_ID)),
        DB_TEXT(db_peek(row, KNOBS)), DB_TEXT(type), DB_INT(clock_unix_ms()));

    DB_RUN(db, CHECKSUMS_SET_BANS " WHERE rowid = ?", DB_INT(id));
}

/* Records a loss whether or not the ban can be rebuilt. */
static void rebuild_ban(struct db *db, sqlite3_stmt *row)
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
    loss_sql_describe(db, "the ban of %.30s engine %.20s with %s%.120s for %.300s on %.60s %s",
                      db_peek(row, FAMILY), db_peek(row, ALGO_ID),
                      strcmp(knobs, "{}") == 0 ? "any knobs" : "the knobs ",
                      strcmp(knobs, "{}") == 0 ? "" : knobs, problem, db_peek(row, GPU),
                      is_usable
                          ? "was made from the remains of a damaged one; check that it is right"
                          : "is lost, and the damage may have changed these words");
}

static void rebuild_bans(struct db *db)
{
    sqlite3_stmt *row = db_bind(db, remains_sql, NULL, 0);

    while (db_step(db, row))
        rebuild_ban(db, row);
}

static void repair_bans(struct db *db, bool had_checksums)
{
    if (restore(db, "bans", "ban_copies") && had_checksums)
        return;
    rebuild_bans(db);
    if (salvage_read_is_incomplete(db, "bans") && salvage_read_is_incomplete(db, "indexed_bans"))
        loss_sql_describe(db,
                          "some bans could not be read at all, so bans that are not named here may "
                          "be lost");
}

/* ---- Entries and pins ---- */

/* A pin leaves a mark in four rows: the entry, the candidate, and the copy of each. This saves the
 * marks before any of those rows is removed. */
static void remember_pins(struct db *db)
{
    db_execute(db,
               "CREATE TEMP TABLE pin_marks AS "
               "SELECT entry AS id, algo || ' ' || knobs AS choice FROM candidates WHERE pinned "
               "UNION ALL SELECT entry, algo || ' ' || knobs FROM candidate_copies WHERE pinned "
               "UNION ALL SELECT id, NULL FROM entries WHERE pinned_unix_ms > 0 "
               "UNION ALL SELECT id, NULL FROM entry_copies;"
               "INSERT OR IGNORE INTO indexed_entries SELECT id, environment, problem FROM entries "
               "WHERE id IN (SELECT id FROM pin_marks) "
               "UNION ALL SELECT id, environment, problem FROM entry_copies "
               "WHERE typeof(id) = 'integer' AND id IN (SELECT entry FROM candidate_copies)");
}

/* If the copies are whole, a single mark is the result of damage and not the trace of a pin. */
static void describe_lost_pins(struct db *db, bool had_checksums)
{
    bool has_copies = had_checksums && !salvage_read_is_incomplete(db, "entry_copies") &&
                      !salvage_read_is_incomplete(db, "candidate_copies");
    sqlite3_stmt *row = DB_QUERY(db,
                                 "SELECT coalesce(max(choice), 'an unknown choice'), "
                                 "coalesce(problem, 'the unknown problem of entry ' || m.id), "
                                 "coalesce(gpu, 'an unknown GPU') FROM pin_marks m "
                                 "LEFT JOIN indexed_entries i ON i.id = m.id "
                                 "LEFT JOIN environments v ON v.id = environment "
                                 "WHERE NOT EXISTS (SELECT 1 FROM entries WHERE id = m.id) "
                                 "GROUP BY m.id HAVING count(*) > ?",
                                 DB_INT(has_copies));

    while (db_step(db, row))
        loss_sql_describe(db, "the pin of %.200s for %.300s on %.60s is lost; pin it again",
                          db_peek(row, 0), db_peek(row, 1), db_peek(row, 2));
    if (!has_copies && salvage_read_is_incomplete(db, "entries") &&
        salvage_read_is_incomplete(db, "candidates"))
        loss_sql_describe(db,
                          "some entries could not be read at all, so pins that are not named here "
                          "may be lost");
}

static bool is_valid_entry(struct db *db, int64_t id)
{
    Pretune__Record record = PRETUNE__RECORD__INIT;
    struct error ignored;

    record.entry = entry_sql_read_entry(db, id, true);
    if (!record.entry)
        return false;
    ProtobufCBinaryData packed = message_pack(&record.base);
    Pretune__Record *validated = record_validate(packed, &ignored);
    bool is_valid = validated && record.entry->effort &&
                    (record.entry->n_candidates > 0 || *record.entry->refusal);
    message_free(validated);
    message_free(record.entry);
    free(packed.data);
    return is_valid;
}

static void remove_invalid_entries(struct db *db)
{
    db_execute(db, "DELETE FROM entries WHERE id IN cut_entries OR "
                   "environment NOT IN (SELECT id FROM environments)");
    for (int64_t id = 0;
         (id = DB_RUN(db, "SELECT min(id) FROM entries WHERE id > ?", DB_INT(id)));) {
        if (is_valid_entry(db, id))
            continue;
        DB_RUN(db, "DELETE FROM plans WHERE entry = ?", DB_INT(id));
        if (!is_valid_entry(db, id))
            DB_RUN(db, "DELETE FROM entries WHERE id = ?", DB_INT(id));
    }
}

#define DELETE_DAMAGED_ENTRIES \
    "DELETE FROM entries WHERE id IN (SELECT id FROM checked_entries WHERE " ROW_IS_DAMAGED

static void restore_pinned_entries(struct db *db)
{
    sqlite3_stmt *columns =
        db_bind(db, "SELECT group_concat(name) FROM pragma_table_info('entry_copies')", NULL, 0);
    char *names = db_step(db, columns) ? db_text(columns, 0) : NULL;
    int64_t before = DB_ASK(db, "SELECT count(*) FROM entries");

    sqlite3_reset(columns);
    db_execute_and_free(
        db, sqlite3_mprintf("DELETE FROM entry_copies WHERE typeof(id) != 'integer' OR "
                            "id IN (SELECT id FROM entries);"
                            "INSERT OR IGNORE INTO entries (%s) SELECT * FROM entry_copies;"
                            "DELETE FROM candidates WHERE entry IN (SELECT id FROM entry_copies);"
                            "INSERT OR IGNORE INTO candidates SELECT * FROM candidate_copies "
                            "WHERE entry IN (SELECT id FROM entry_copies);" DELETE_DAMAGED_ENTRIES
                            " AND id IN (SELECT id FROM entry_copies))",
                            names));
    free(names);
    int64_t restored = DB_ASK(db, "SELECT count(*) FROM entries") - before;
    if (restored > 0)
        log_warning("pinned entries restored from their copies: %" PRId64, restored);
}

/* Logs and records the loss of what can be made again. */
static void count_loss(struct db *db, const char *things, int64_t count)
{
    if (count > 0)
        log_warning("damaged %s removed: %" PRId64, things, count);
    loss_sql_count(db, things, count);
}

static void remove_damaged_plans(struct db *db)
{
    int64_t removed = 0;

    db_execute(db, "CREATE TEMP TABLE with_damaged_plans AS SELECT id FROM checked_entries "
                   "WHERE " PLANS_ARE_MISLABELLED " OR "
                   "id IN (SELECT entry FROM plans WHERE " PLAN_IS_DAMAGED ")");
    sqlite3_stmt *row = db_bind(db, "SELECT id FROM with_damaged_plans", NULL, 0);
    while (db_step(db, row))
        removed += damage_remove_plans(db, sqlite3_column_int64(row, 0));
    count_loss(db, "plans", removed);
}

/* Returns how many entries are left. */
static int64_t repair_entries(struct db *db, bool had_checksums)
{
    remember_pins(db);
    int64_t known = DB_ASK(db, "SELECT count(*) FROM (SELECT id FROM entries UNION ALL SELECT id "
                               "FROM indexed_entries WHERE id NOT IN (SELECT id FROM entries))");
    db_execute(db, DELETE_DAMAGED_ENTRIES ")");
    restore_pinned_entries(db);
    remove_damaged_plans(db);
    if (!had_checksums)
        remove_invalid_entries(db);
    int64_t left = DB_ASK(db, "SELECT count(*) FROM entries");
    count_loss(db, "entries", known - left);
    return left;
}

/* ---- Any table ---- */

static void remove_damaged(struct db *db, const char *things, const char *rows)
{
    count_loss(db, things, count_changes(db, sqlite3_mprintf("DELETE FROM %s", rows)));
}

static void remove_orphans(struct db *db)
{
    sqlite3_stmt *row =
        db_bind(db,
                "SELECT m.name, k.\"from\", k.\"table\", coalesce(k.\"to\", 'rowid') "
                "FROM main.sqlite_master m, pragma_foreign_key_list(m.name) k "
                "WHERE m.type = 'table' ORDER BY m.rowid",
                NULL, 0);

    while (db_step(db, row))
        db_execute_and_free(db, sqlite3_mprintf("DELETE FROM \"%w\" WHERE \"%w\" NOT IN "
                                                "(SELECT \"%w\" FROM \"%w\")",
                                                db_peek(row, 0), db_peek(row, 1), db_peek(row, 3),
                                                db_peek(row, 2)));
}

/* The query leaves out the tables whose losses have been recorded row by row. */
static void describe_incomplete_tables(struct db *db)
{
    sqlite3_stmt *row = db_bind(db,
                                "SELECT name FROM incomplete WHERE name NOT LIKE 'indexed%' AND "
                                "name NOT LIKE '%copies' AND name NOT IN "
                                "('environments', 'bans', 'candidates', 'schema_checksums') AND "
                                "(name != 'entries' OR 'indexed_entries' IN incomplete)",
                                NULL, 0);

    while (db_step(db, row))
        loss_sql_describe(db, "part of the table %s could not be read, and is lost",
                          db_peek(row, 0));
}

uint64_t salvage_repair(struct db *db, bool had_checksums)
{
    db_execute(db, "CREATE TEMP TABLE damaged_environments AS SELECT * FROM environments LIMIT 0;"
                   "CREATE TEMP TABLE damaged_bans AS SELECT * FROM bans LIMIT 0");
    repair_environments(db, had_checksums);
    int64_t entries = repair_entries(db, had_checksums);
    describe_lost_pins(db, had_checksums);
    repair_bans(db, had_checksums);
    remove_damaged(db, "kernel caches",
                   "kernel_caches WHERE " KERNEL_CACHE_IS_DAMAGED
                   " OR (environment, topology) NOT IN "
                   "(SELECT environment, topology FROM indexed_kernel_caches)");
    remove_damaged(db, "displaced results", "displaced_entries WHERE " DISPLACED_IS_DAMAGED);
    remove_orphans(db);
    describe_incomplete_tables(db);
    return (uint64_t)entries;
}
