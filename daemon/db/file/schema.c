#include "daemon/db/file/schema.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/db/merge/renaming.h"
#include "daemon/db/tables/damage.h"
#include "proto/base/version.h"
#include "proto/storage/checksums.h"

#define WAL_LIMIT_BYTES "67108864" /* an import makes the write-ahead log as large as itself */
/* SQLite keeps a statement journal for each statement with triggers. Once one outgrows this size,
 * those of the rest of the transaction go to a file, which slows an import. SQLite fails to write
 * the journal if the size is 128 KiB or more. */
#define STATEMENT_JOURNAL_BYTES (120 * 1024)

static const char *const migrations[] = {
#include "schema/migrations.inc"
};

#define MIGRATION_COUNT ((int64_t)COUNT_OF(migrations))

/* The schema's views need their functions on every connection. SQLite's count of its memory, which
 * nothing reads, would take a lock for each allocation. */
__attribute__((constructor)) static void set_up_sqlite(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_config(SQLITE_CONFIG_STMTJRNL_SPILL, STATEMENT_JOURNAL_BYTES);
    checksums_install();
}

bool schema_is_latest(int64_t version)
{
    return version == MIGRATION_COUNT;
}

/* The version and the application id are in the file's header, so they can be read even if the
 * tables cannot. */
bool schema_read_version(struct db *db, int64_t *version, struct error *error)
{
    db_begin(db, db->is_durable);
    *version = DB_ASK(db, "PRAGMA user_version");
    bool is_foreign = DB_ASK(db, "PRAGMA application_id") != APPLICATION_ID &&
                      (*version != 0 || DB_ASK(db, "SELECT count(*) FROM sqlite_master") > 0);
    if (!db_end(db, error))
        return false;
    if (is_foreign || *version < 0)
        return fail(error, STATUS_BAD_VERSION, "%s is another program's database", db->path);
    if (*version > MIGRATION_COUNT)
        return fail(error, STATUS_BAD_VERSION,
                    "%s is from a newer pretune (format %" PRId64 "; this one reads up to %" PRId64
                    ")",
                    db->path, *version, MIGRATION_COUNT);
    return true;
}

static bool migrate(struct db *db, int64_t from, struct error *error)
{
    char stamp[96];

    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %" PRId64,
             APPLICATION_ID, from + 1);
    db_begin(db, true);
    db_execute(db, migrations[from]);
    if (from + 1 >= CHECKSUMS_FORMAT)
        db_execute(db, CHECKSUMS_SET_SCHEMA);
    db_execute(db, stamp);
    return db_end(db, error);
}

bool schema_migrate(struct db *db, int64_t version, struct error *error)
{
    int64_t found;
    bool ok = schema_read_version(db, &found, error);

    for (; ok && found < version && found < MIGRATION_COUNT; found++)
        ok = migrate(db, found, error);
    return ok;
}

/* Checks the rows that cannot be made again. Other rows are checked when they are read, but a ban
 * whose key is damaged would never be read. */
static bool check_vital_rows(struct db *db, struct error *error)
{
    db_begin(db, false);
    if (schema_is_latest(DB_ASK(db, "PRAGMA user_version")))
        damage_search(db, true);
    return db_end(db, error);
}

bool schema_open(struct db *db, const char *path, int64_t version, struct error *error)
{
    int64_t found;

    db_connect(db, path, DB_WRITES);
    if (!schema_read_version(db, &found, error))
        return false;
    if (found == 0)
        db_execute(db, "PRAGMA auto_vacuum = INCREMENTAL");
    db_execute(db, "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; "
                   "PRAGMA journal_size_limit = " WAL_LIMIT_BYTES);
    db_begin(db, false);
    bool ok = db_end(db, error) && schema_migrate(db, version, error) &&
              check_vital_rows(db, error) &&
              (version != SCHEMA_LATEST || renaming_finish(db, error));
    db_keep_wal(db, !ok);
    return ok;
}
