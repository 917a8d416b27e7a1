#include "daemon/db/file/salvage.h"

#include <string.h>

#include "daemon/db/file/salvage_read.h"
#include "daemon/db/file/salvage_repair.h"
#include "daemon/db/file/schema.h"
#include "daemon/db/tables/damage.h"
#include "daemon/db/tables/loss_sql.h"
#include "proto/base/paths.h"
#include "proto/storage/checksums.h"

static void allow_triggers(struct db *db, bool allows)
{
    db_check(db, sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, allows, NULL));
}

/* The rows are copied in the old file's format, and repaired in the latest. */
static bool fill(struct salvage *salvage, struct db *from, struct db *to, int64_t version,
                 struct error *error)
{
    db_execute(to, "PRAGMA foreign_keys = OFF");
    allow_triggers(to, false);
    db_begin(to, true);
    salvage_read(from, to);
    if (!db_end(to, error))
        return false;
    allow_triggers(to, true);
    if (!schema_migrate(to, SCHEMA_LATEST, error))
        return false;
    allow_triggers(to, false);
    db_begin(to, true);
    if (version == 0)
        loss_sql_describe(to,
                          "nothing could be read of the damaged database, so all of its entries, "
                          "pins and bans are lost");
    salvage->entries = salvage_repair(to, version >= CHECKSUMS_FORMAT);
    allow_triggers(to, true);
    /* Setting a row's checksum makes a trigger copy the row. */
    db_execute(to, CHECKSUMS_DELETE_COPIES ";" CHECKSUMS_SET_ENVIRONMENTS ";" CHECKSUMS_SET_BANS
                                           ";" CHECKSUMS_SET_ENTRIES
                                           " WHERE pinned_unix_ms > 0;" CHECKSUMS_SET_SCHEMA);
    return db_end(to, error);
}

/* `version` is 0 if nothing can be read. The new file is renamed without its write-ahead log, so
 * the log is emptied into it. */
static bool make_new(struct salvage *salvage, struct db *old, int64_t version, struct error *error)
{
    struct db db;
    bool ok =
        schema_open(&db, salvage->new_path, version, error) &&
        fill(salvage, old, &db, version, error) &&
        (sqlite3_wal_checkpoint_v2(db.handle, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
             SQLITE_OK ||
         fail(error, STATUS_FAILED, "the database %s: %s", db.path, sqlite3_errmsg(db.handle)));

    db_close(&db);
    return ok;
}

static bool copy_readable(struct salvage *salvage, struct db *old, struct error *error)
{
    int64_t version;

    /* With this, SQLite reads a file that was cut short, and passes over a table that it cannot
     * name. */
    sqlite3_db_config(old->handle, SQLITE_DBCONFIG_WRITABLE_SCHEMA, true, NULL);
    if (schema_read_version(old, &version, error))
        return make_new(salvage, old, version, error);
    if (!old->damaged)
        return false;
    if (salvage->is_ours)
        return make_new(salvage, old, 0, error);
    return fail(error, STATUS_BAD_VERSION,
                "%s, and no daemon has used it here; move it away, or name another",
                error->message);
}

bool salvage_is_needed(const char *path)
{
    struct db db;

    db_connect(&db, path, DB_IMMUTABLE);
    sqlite3_stmt *check = db_bind(&db, "PRAGMA integrity_check(1)", NULL, 0);
    bool is_intact = db_step(&db, check) && strcmp(db_peek(check, 0), "ok") == 0;
    if (is_intact && schema_is_latest(DB_ASK(&db, "PRAGMA user_version")))
        damage_search(&db, false);
    is_intact &= !db.failed;
    db_close(&db);
    return !is_intact;
}

bool salvage_copy(struct salvage *salvage, struct error *error)
{
    struct db old;

    if (!path_format(salvage->new_path, "%s.salvaged", salvage->path))
        return fail(error, STATUS_FAILED, "the path %s is too long", salvage->path);
    db_remove(salvage->new_path);
    db_connect(&old, salvage->path, DB_IMMUTABLE);
    bool ok = copy_readable(salvage, &old, error);
    db_close(&old);
    if (!ok)
        db_remove(salvage->new_path);
    return ok;
}
