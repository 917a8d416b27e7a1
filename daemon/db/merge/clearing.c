#include "daemon/db/merge/clearing.h"

#include "daemon/db/merge/lifts.h"
#include "daemon/db/tables/environment_sql.h"
#include "proto/base/memory.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

/* A table is read through a query whose rows start with a key, as entry_sql_read_key() takes it,
 * and go on with these. */
enum {
    COLUMN_ROWID = 10,
    COLUMN_ENVIRONMENT, /* NULL if the row names none that is stored */
    COLUMN_ENTRY        /* the id of the key's entry, or NULL */
};

/* The join keeps the rows whose environment is damaged, so that a clear without a filter removes
 * them too. */
#define ROWS_OF(table, problem)                                                               \
    "SELECT " ENVIRONMENT_COLUMNS ", type, t." problem ", t.rowid, environments.id, "         \
    "(SELECT id FROM entries WHERE environment = t.environment AND problem = t." problem ") " \
    "FROM " table " t LEFT JOIN environments ON environments.id = t.environment "             \
    "WHERE ? IN ('', type)"

/* The backlog has only the ids of a row's libraries, so their versions come from any environment.
 */
#define BACKLOG_ROWS                                                                       \
    "SELECT gpu, 0, 0, 0, cudnn_id, cublaslt_id, "                                         \
    "(SELECT max(cudnn_version) FROM environments WHERE cudnn_id = t.cudnn_id), "          \
    "(SELECT max(cublaslt_version) FROM environments WHERE cublaslt_id = t.cublaslt_id), " \
    "type, problem, t.rowid, NULL, "                                                       \
    "(SELECT entries.id FROM environments JOIN entries ON environment = environments.id "  \
    "WHERE (gpu, cudnn_id, cublaslt_id, problem) = (t.gpu, t.cudnn_id, t.cublaslt_id, "    \
    "t.problem)) "                                                                         \
    "FROM backlog t WHERE ? IN ('', type)"

struct table {
    const char *rows;
    const char *removal; /* of the row with a rowid */
    void (*store_lifts)(struct db *db, int64_t environment_id, const Pretune__Entry *key);
};

static const struct table bans = {ROWS_OF("bans", "problem"), "DELETE FROM bans WHERE rowid = ?",
                                  lifts_prepare_removing_bans};
static const struct table kernel_caches = {ROWS_OF("kernel_caches", "topology"),
                                           "DELETE FROM kernel_caches WHERE rowid = ?", NULL};
static const struct table backlog = {BACKLOG_ROWS, "DELETE FROM backlog WHERE rowid = ?", NULL};
static const struct table all_entries = {ROWS_OF("entries", "problem"),
                                         "DELETE FROM entries WHERE id = ?",
                                         lifts_prepare_removing_entry};
static const struct table unpinned_entries = {
    ROWS_OF("entries", "problem"), "DELETE FROM entries WHERE id = ? AND " ENTRY_IS_UNPINNED, NULL};

static bool is_selected(const Pretune__ClearRequest *asked, const Pretune__Entry *key,
                        uint64_t entry_id)
{
    return filter_allows_environment(asked->filter, key->environment) &&
           filter_allows_problem(asked->filter, key->type, key->problem) &&
           (!asked->has_ids ||
            (asked->n_ids > 0 &&
             bsearch(&entry_id, asked->ids, asked->n_ids, sizeof entry_id, filter_compare_hashes)));
}

/* Returns how many rows it has removed. */
static uint64_t clear_table(struct db *db, const struct table *table, const char *type,
                            const Pretune__ClearRequest *asked)
{
    sqlite3_stmt *row = DB_QUERY(db, table->rows, DB_TEXT(type));
    uint64_t count = 0;

    while (db_step(db, row)) {
        Pretune__Entry *key = entry_sql_read_key(row);
        int64_t rowid = sqlite3_column_int64(row, COLUMN_ROWID);
        int64_t environment_id = sqlite3_column_int64(row, COLUMN_ENVIRONMENT);
        if (is_selected(asked, key, (uint64_t)sqlite3_column_int64(row, COLUMN_ENTRY))) {
            if (table->store_lifts && environment_id)
                table->store_lifts(db, environment_id, key);
            DB_RUN(db, table->removal, DB_INT(rowid));
            count += db_changed(db);
        }
        message_free(key);
    }
    return count;
}

/* The entries go last, since the other tables' rows may be selected by them. */
Pretune__Cleared *clearing_run(struct db *db, const char *type, const Pretune__ClearRequest *asked)
{
    Pretune__Cleared *cleared = NEW(Pretune__Cleared);

    pretune__cleared__init(cleared);
    if (asked->bans)
        cleared->bans = clear_table(db, &bans, type, asked);
    clear_table(db, &kernel_caches, type, asked);
    clear_table(db, &backlog, type, asked);
    cleared->entries = clear_table(db, asked->pins ? &all_entries : &unpinned_entries, type, asked);
    return cleared;
}
