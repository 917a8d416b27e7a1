#include "daemon/cache/missed.h"

#include "daemon/cache/store.h"
#include "proto/frame.h"
#include "proto/memory.h"

struct keeping {
    struct task task;
    char *gpu;
    Pretune__LibrarySet *libraries;
    struct problem_key key;
};

static size_t unwritten;

static void write_row(struct task *task, struct db *db)
{
    const struct keeping *row = (struct keeping *)task;
    const Pretune__LibrarySet *set = row->libraries;

    DB_RUN(db, "INSERT OR REPLACE INTO missed VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
           DB_TEXT(row->gpu), DB_TEXT(set->cudnn_id), DB_TEXT(set->cublaslt_id),
           DB_TEXT(row->key.canonical), DB_TEXT(row->key.exact), DB_TEXT(row->key.type->name),
           DB_TEXT(set->cudnn_path), DB_TEXT(set->cublaslt_path));
    DB_RUN(db,
           "DELETE FROM missed WHERE id = (SELECT min(id) FROM missed) AND "
           "(SELECT count(*) FROM missed) > ?",
           DB_INT(MAX_MISSED_PROBLEMS));
}

static void on_written(struct task *task, const struct error *error)
{
    struct keeping *row = (struct keeping *)task;

    (void)error;
    unwritten--;
    free(row->gpu);
    message_free(row->libraries);
    key_free(&row->key);
    free(row);
}

void missed_keep(const char *gpu, const Pretune__LibrarySet *libraries,
                 const struct problem_key *key)
{
    if (unwritten == MAX_MISSED_PROBLEMS)
        return;
    struct keeping *row = NEW(struct keeping);
    *row = (struct keeping){{write_row, on_written, .durable = false},
                            must_strdup(gpu),
                            must(message_copy(&libraries->base)),
                            *key};
    row->key.canonical = must_strdup(key->canonical);
    row->key.exact = must_strdup(key->exact);
    unwritten++;
    store_submit(&row->task);
}

void missed_settle(struct db *db, const Pretune__Entry *entry, int64_t entry_id)
{
    const Pretune__Environment *e = entry->environment;

    /* Much cheaper than a deletion that finds nothing. */
    if (!DB_RUN(db, "SELECT 1 FROM missed WHERE problem = ?", DB_TEXT(entry->problem)))
        return;
    DB_RUN(db,
           "DELETE FROM missed WHERE problem = ? AND gpu = ? AND cudnn_id = ? AND cublaslt_id = ? "
           "AND (? OR graph IN (SELECT graph FROM plans WHERE entry = ?) OR graph = '')",
           DB_TEXT(entry->problem), DB_TEXT(e->gpu), DB_TEXT(e->cudnn_id), DB_TEXT(e->cublaslt_id),
           DB_INT(entry->n_plans == 0), DB_INT(entry_id));
}

static Pretune__Missed *read_row(sqlite3_stmt *row)
{
    Pretune__Missed *missed = NEW(Pretune__Missed);
    Pretune__LibrarySet *set = NEW(Pretune__LibrarySet);

    pretune__missed__init(missed);
    pretune__library_set__init(set);
    missed->id = sqlite3_column_int64(row, 0);
    missed->problem = db_text(row, 1);
    missed->libraries = set;
    set->cudnn_id = db_text(row, 2);
    set->cublaslt_id = db_text(row, 3);
    set->cudnn_path = db_text(row, 4);
    set->cublaslt_path = db_text(row, 5);
    return missed;
}

Pretune__MissedListing *missed_list(struct db *db, int64_t after_id)
{
    Pretune__MissedListing *listing = NEW(Pretune__MissedListing);
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT id, coalesce(nullif(graph, ''), problem), cudnn_id, cublaslt_id, "
                 "cudnn_path, cublaslt_path FROM missed WHERE id > ? ORDER BY id LIMIT ?",
                 DB_INT(after_id), DB_INT(LIST_PAGE_ENTRIES));

    pretune__missed_listing__init(listing);
    while (db_step(db, row))
        APPEND(listing->problems, listing->n_problems) = read_row(row);
    return listing;
}

void missed_clear(struct db *db, const char *type)
{
    DB_RUN(db, "DELETE FROM missed WHERE ? IN ('', type)", DB_TEXT(type));
}
