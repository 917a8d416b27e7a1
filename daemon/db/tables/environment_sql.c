#include "daemon/db/tables/environment_sql.h"

#include "daemon/db/tables/damage.h"
#include "proto/base/memory.h"
#include "proto/storage/checksums.h"

Pretune__Environment *environment_sql_read(sqlite3_stmt *row)
{
    Pretune__Environment *e = NEW(Pretune__Environment);

    pretune__environment__init(e);
    e->gpu = db_text(row, 0);
    e->compute_capability = (uint32_t)sqlite3_column_int(row, 1);
    e->sm_count = (uint32_t)sqlite3_column_int(row, 2);
    e->profile = sqlite3_column_int(row, 3);
    e->cudnn_id = db_text(row, 4);
    e->cublaslt_id = db_text(row, 5);
    e->cudnn_version = db_text(row, 6);
    e->cublaslt_version = db_text(row, 7);
    return e;
}

/* A damaged index could hide the row or lead to another, so the copy has to agree. */
int64_t environment_sql_find(struct db *db, const Pretune__Environment *e)
{
    int64_t id = DB_RUN(db,
                        "SELECT iif(found IS copied, found, -1) FROM (SELECT "
                        "(SELECT iif(" ROW_IS_DAMAGED ", -1, id) FROM checked_environments "
                        "WHERE (" ENVIRONMENT_KEY ") = (?1, ?2, ?3, ?4, ?5, ?6)) AS found, "
                        "(SELECT id FROM environment_copies "
                        "WHERE (" ENVIRONMENT_KEY ") = (?1, ?2, ?3, ?4, ?5, ?6)) AS copied)",
                        ENVIRONMENT_KEY_VALUES(e));

    if (id >= 0)
        return id;
    damage_fail(db, "an environment");
    return 0;
}

/* A program that has not loaded cuBLASLt cannot tell its version, and a salvage can lose both. */
static void add_versions(struct db *db, int64_t id, const Pretune__Environment *e)
{
    DB_RUN(db,
           "UPDATE environments SET cudnn_version = iif(cudnn_version = '', ?1, cudnn_version), "
           "cublaslt_version = iif(cublaslt_version = '', ?2, cublaslt_version) WHERE id = ?3 AND "
           "(cudnn_version = '' AND ?1 != '' OR cublaslt_version = '' AND ?2 != '')",
           DB_TEXT(e->cudnn_version), DB_TEXT(e->cublaslt_version), DB_INT(id));
}

int64_t environment_sql_write(struct db *db, const Pretune__Environment *e)
{
    int64_t id = environment_sql_find(db, e);

    if (id)
        add_versions(db, id, e);
    else
        id = DB_RUN(db,
                    "INSERT INTO environments (" ENVIRONMENT_COLUMNS ") "
                    "VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                    ENVIRONMENT_KEY_VALUES(e), DB_TEXT(e->cudnn_version),
                    DB_TEXT(e->cublaslt_version));
    if (db_changed(db))
        DB_RUN(db, CHECKSUMS_SET_ENVIRONMENTS " WHERE id = ?", DB_INT(id));
    return id;
}
