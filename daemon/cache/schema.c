#include "daemon/cache/schema.h"

#include <inttypes.h>
#include <stdio.h>

#include "proto/version.h"

#define KEPT_LOG_BYTES "67108864" /* an import makes the write-ahead log as large as itself */

static const char *const migrations[] = {
#include "schema/migrations.inc"
};

#define MIGRATION_COUNT ((int64_t)COUNT_OF(migrations))

bool schema_is_latest(int64_t version)
{
    return version == MIGRATION_COUNT;
}

/* That of our own files is in the header, so it can be read where the tables cannot. */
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
    db_execute(db, stamp);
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
                   "PRAGMA journal_size_limit = " KEPT_LOG_BYTES);
    db_begin(db, false);
    bool ok = db_end(db, error);
    for (; ok && found < version && found < MIGRATION_COUNT; found++)
        ok = migrate(db, found, error);
    db_leave_log(db, !ok);
    return ok;
}
