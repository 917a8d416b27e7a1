#include "daemon/db/merge/renaming.h"

#include "daemon/db/merge/records.h"
#include "daemon/db/tables/backlog_sql.h"
#include "daemon/db/tables/tier_sql.h"
#include "daemon/policy/record_rename.h"
#include "daemon/policy/stored_plans.h"
#include "proto/base/memory.h"
#include "proto/cudnn/captured.h"
#include "proto/wire/message.h"

#define PROBLEMS_PER_TRANSACTION 256

/* Several graphs may have become one problem. A merge keeps the plans of only one result, so each
 * of the two first gets those of the other. */
static void share_plans(struct db *db, int64_t environment_id, Pretune__Entry *entry)
{
    Pretune__Entry *stored =
        entry_sql_read_entry(db, entry_sql_find_entry(db, environment_id, entry->problem), true);

    if (!stored)
        return;
    stored_plans_adopt(entry, stored);
    stored_plans_adopt(stored, entry);
    entry_sql_write_entry(db, environment_id, stored);
    message_free(stored);
}

/* The tier knows nothing of the new key, so only an entry that is never published keeps its
 * state. */
static void copy_use(struct db *db, int64_t environment_id, const char *from, const char *to,
                     bool is_first)
{
    DB_RUN(db,
           "UPDATE entries SET (hits, used_unix_s, sharing) = "
           "(SELECT entries.hits + old.hits, old.used_unix_s, iif(?4 AND old.sharing = ?5, ?5, ?6) "
           "FROM entries old WHERE old.environment = ?1 AND old.problem = ?2) "
           "WHERE environment = ?1 AND problem = ?3",
           DB_INT(environment_id), DB_TEXT(from), DB_TEXT(to), DB_INT(is_first),
           DB_INT(SHARING_NEVER), DB_INT(SHARING_UNPUBLISHED));
}

/* `key` has the old problem. Validating its record renames that. */
static void rename_record(struct db *db, int64_t environment_id, const Pretune__Entry *key)
{
    Pretune__Contents added = PRETUNE__CONTENTS__INIT;
    Pretune__Imported imported = {.added = &added};
    Pretune__Record *record = records_read_valid(db, key, true, &(struct error){0});

    if (!record)
        return;
    share_plans(db, environment_id, record->entry);
    records_merge(db, record, &imported);
    if (record->entry->effort)
        copy_use(db, environment_id, key->problem, record->entry->problem, added.entries > 0);
    message_free(record);
}

static void remove_record(struct db *db, int64_t environment_id, const char *problem)
{
    static const char *const statements[] = {
        "DELETE FROM entries WHERE environment = ? AND problem = ?",
        "DELETE FROM bans WHERE environment = ? AND problem = ?",
        "DELETE FROM lifts WHERE environment = ? AND problem = ?",
        "DELETE FROM rule_sharing WHERE environment = ? AND problem = ?",
    };

    for (size_t i = 0; i < COUNT_OF(statements); i++)
        DB_RUN(db, statements[i], DB_INT(environment_id), DB_TEXT(problem));
}

static void rename_records(struct db *db, char *problem)
{
    sqlite3_stmt *row =
        db_bind(db, "SELECT " ENVIRONMENT_COLUMNS ", id FROM environments", NULL, 0);
    Pretune__Entry key = PRETUNE__ENTRY__INIT;

    key.type = CAPTURED_TYPE;
    key.problem = problem;
    while (db_step(db, row)) {
        int64_t environment_id = sqlite3_column_int64(row, 8);
        key.environment = environment_sql_read(row);
        rename_record(db, environment_id, &key);
        remove_record(db, environment_id, problem);
        message_free(key.environment);
    }
}

/* A program's miss of an opaque graph had the least effort, and now calls for a search. */
static void rename_backlog_row(struct db *db, const struct backlog_row *row)
{
    const char *graph = row->requirements.graph;
    struct backlog_row renamed = *row;
    struct problem_key key;

    if (!record_rename_read_key(graph && *graph ? graph : row->problem, &key))
        return;
    renamed.type = (char *)key.type->name;
    renamed.problem = key.canonical;
    renamed.requirements.graph = graph ? key.exact : NULL;
    if (!key.is_opaque && !row->requested && row->requirements.effort == EFFORT_HEURISTIC)
        renamed.requirements.effort = EFFORT_QUICK;
    backlog_sql_write(db, &renamed);
    key_free(&key);
}

static void rename_backlog(struct db *db, const char *problem)
{
    struct backlog_rows rows = backlog_sql_read_problem(db, problem);

    for (size_t i = 0; i < rows.count; i++) {
        rename_backlog_row(db, &rows.items[i]);
        backlog_sql_close(db, rows.items[i].id, 0);
        backlog_row_free(&rows.items[i]);
    }
    free(rows.items);
}

/* Returns false if no problem is left. */
static bool rename_next(struct db *db)
{
    sqlite3_stmt *row = db_bind(db,
                                "DELETE FROM graphs_to_rename WHERE rowid = "
                                "(SELECT min(rowid) FROM graphs_to_rename) RETURNING problem",
                                NULL, 0);
    char *problem = db_step(db, row) ? db_text(row, 0) : NULL;
    struct problem_key key;

    sqlite3_reset(row);
    if (!problem)
        return false;
    if (record_rename_read_key(problem, &key)) {
        rename_records(db, problem);
        rename_backlog(db, problem);
        key_free(&key);
    }
    free(problem);
    return true;
}

bool renaming_finish(struct db *db, struct error *error)
{
    for (bool has_more = true; has_more;) {
        db_begin(db, false);
        has_more = DB_ASK(db, "SELECT EXISTS (SELECT 1 FROM graphs_to_rename)");
        for (int i = 0; has_more && i < PROBLEMS_PER_TRANSACTION; i++)
            has_more = rename_next(db);
        if (!db_end(db, error))
            return false;
    }
    return true;
}
