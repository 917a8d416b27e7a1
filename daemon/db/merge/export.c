#include "daemon/db/merge/export.h"

#include "daemon/db/merge/records.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

/* Pages are small, because other work on the same thread waits while one is read. */
#define PAGE_BYTES (2 * MIB)
#define PAGE_KEYS 1024

struct paging {
    const Pretune__Filter *filter;
    Pretune__ExportPage *page;
    size_t bytes, keys;
};

static void add_record(struct db *db, struct paging *paging, const Pretune__Entry *key)
{
    Pretune__ExportPage *page = paging->page;
    struct error flaw;
    Pretune__Record *record =
        records_read_valid(db, key, !(paging->filter && paging->filter->without_plans), &flaw);

    if (flaw.status != STATUS_OK)
        APPEND(page->left_out, page->n_left_out) = must_strdup(flaw.message);
    if (record) {
        ProtobufCBinaryData packed = message_pack(&record->base);
        must(packed.data);
        APPEND(page->records, page->n_records) = packed;
        records_count(record, page->contents);
        paging->bytes += packed.len;
    }
    message_free(record);
}

static void add_environment(struct db *db, struct paging *paging, int64_t id,
                            Pretune__Environment *environment, const char *after)
{
    sqlite3_stmt *row = DB_QUERY(
        db,
        "SELECT problem, type FROM entries WHERE environment = ?1 AND problem > ?2 UNION "
        "SELECT problem, type FROM bans WHERE environment = ?1 AND problem > ?2 UNION "
        "SELECT problem, type FROM lifts WHERE environment = ?1 AND problem > ?2 UNION "
        "SELECT topology, type FROM kernel_caches WHERE environment = ?1 AND topology > ?2 "
        "ORDER BY 1",
        DB_INT(id), DB_TEXT(after));
    Pretune__Entry key = PRETUNE__ENTRY__INIT;

    key.environment = environment;
    while (!paging->page->next.data && db_step(db, row)) {
        key.problem = (char *)db_peek(row, 0);
        key.type = (char *)db_peek(row, 1);
        if (filter_allows_problem(paging->filter, key.type, key.problem))
            add_record(db, paging, &key);
        if (++paging->keys == PAGE_KEYS || paging->bytes >= PAGE_BYTES) {
            paging->page->next = message_pack(&key.base);
            must(paging->page->next.data);
        }
    }
}

Pretune__ExportPage *export_page(struct db *db, const Pretune__ExportRequest *asked)
{
    static const Pretune__Environment none = PRETUNE__ENVIRONMENT__INIT;
    struct error ignored;
    Pretune__Entry *after = message_unpack(&pretune__entry__descriptor, wire_of(asked->after),
                                           MAX_REQUEST_FIELDS, &ignored);
    const Pretune__Environment *from = after && after->environment ? after->environment : &none;
    int64_t from_id = environment_sql_find(db, from);
    struct paging paging = {asked->filter, .page = NEW(Pretune__ExportPage)};
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT " ENVIRONMENT_COLUMNS ", id FROM environments WHERE (" ENVIRONMENT_KEY
                 ") >= (?, ?, ?, ?, ?, ?) ORDER BY " ENVIRONMENT_KEY,
                 ENVIRONMENT_KEY_VALUES(from));

    pretune__export_page__init(paging.page);
    paging.page->contents = NEW(Pretune__Contents);
    pretune__contents__init(paging.page->contents);
    while (!paging.page->next.data && db_step(db, row)) {
        Pretune__Environment *environment = environment_sql_read(row);
        int64_t id = sqlite3_column_int64(row, 8);
        if (filter_allows_environment(asked->filter, environment))
            add_environment(db, &paging, id, environment,
                            after && id == from_id ? after->problem : "");
        message_free(environment);
    }
    message_free(after);
    return paging.page;
}
