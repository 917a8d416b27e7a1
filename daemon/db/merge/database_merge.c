#include "daemon/db/merge/database_merge.h"

#include "daemon/db/merge/export.h"
#include "daemon/db/merge/records.h"
#include "daemon/db/tables/backlog_sql.h"
#include "daemon/db/tables/counter_sql.h"
#include "daemon/db/tables/loss_sql.h"
#include "daemon/policy/record_validate.h"
#include "proto/base/limits.h"
#include "proto/wire/message.h"

static void merge_page(struct db *db, const Pretune__ExportPage *page, Pretune__Contents *taken)
{
    Pretune__Contents added = PRETUNE__CONTENTS__INIT;
    Pretune__Imported imported = {.added = &added};
    struct error ignored;

    for (size_t i = 0; i < page->n_records; i++) {
        Pretune__Record *record = record_validate(page->records[i], &ignored);
        if (!record)
            continue;
        records_count(record, taken);
        records_merge(db, record, &imported);
        message_free(record);
    }
}

bool database_merge_results(struct db *db, struct db *from, Pretune__Contents *taken)
{
    Pretune__ExportRequest asked = PRETUNE__EXPORT_REQUEST__INIT;
    Pretune__ExportPage *page = NULL;
    bool is_whole = true;

    pretune__contents__init(taken);
    do {
        Pretune__ExportPage *previous = page;
        page = export_page(from, &asked);
        message_free(previous);
        merge_page(db, page, taken);
        is_whole &= page->n_left_out == 0;
        asked.after = page->next;
    } while (asked.after.data && !db->failed);
    message_free(page);
    return is_whole && taken->entries == (uint64_t)DB_ASK(from, "SELECT count(*) FROM entries") &&
           taken->bans >= (uint64_t)DB_ASK(from, "SELECT count(*) FROM bans");
}

static void merge_hits(struct db *db, struct db *from)
{
    sqlite3_stmt *row = db_bind(from,
                                "SELECT " ENVIRONMENT_COLUMNS ", type, problem, hits FROM entries "
                                "JOIN environments ON environments.id = environment WHERE hits > 0",
                                NULL, 0);

    while (db_step(from, row)) {
        Pretune__Entry *key = entry_sql_read_key(row);
        int64_t id =
            entry_sql_find_entry(db, environment_sql_find(db, key->environment), key->problem);
        DB_RUN(db, "UPDATE entries SET hits = hits + ? WHERE id = ?",
               DB_INT(sqlite3_column_int64(row, 10)), DB_INT(id));
        message_free(key);
    }
}

static void merge_folders(struct db *db, struct db *from)
{
    sqlite3_stmt *row = db_bind(from, "SELECT folder FROM library_folders ORDER BY rowid", NULL, 0);

    while (db_step(from, row))
        DB_RUN(db,
               "INSERT OR IGNORE INTO library_folders SELECT ? "
               "WHERE (SELECT count(*) FROM library_folders) < ?",
               DB_TEXT(db_peek(row, 0)), DB_INT(MAX_LIBRARY_FOLDERS));
}

static void merge_losses(struct db *db, struct db *from)
{
    sqlite3_stmt *row = db_bind(
        from, "SELECT what || coalesce(': ' || count, '') FROM losses ORDER BY rowid", NULL, 0);

    while (db_step(from, row))
        loss_sql_describe(db, "in a database that was merged into this one, %s", db_peek(row, 0));
}

void database_merge_the_rest(struct db *db, struct db *from)
{
    merge_hits(db, from);
    counter_sql_merge(db, from);
    backlog_sql_merge(db, from);
    merge_folders(db, from);
    merge_losses(db, from);
}
