#include "daemon/db/tables/lift_sql.h"

#include "daemon/base/log.h"
#include "daemon/db/tables/loss_sql.h"
#include "daemon/policy/record_bans.h"
#include "daemon/policy/record_key.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

#define CONTENT_COLUMNS "pin_unix_ms, bans, lifts.checksum"
#define DAMAGE_TEXT \
    "the list of lifted pins and bans of %.300s is damaged, so a merge may bring them back"

static uint64_t checksum_of(const Pretune__Entry *key, int64_t pin_unix_ms,
                            ProtobufCBinaryData bans)
{
    return record_key_checksum(key, bans) ^ (uint64_t)pin_unix_ms;
}

/* Reads CONTENT_COLUMNS, which start at the column `first`. Returns NULL if they are damaged. */
static Pretune__Record *read_content(sqlite3_stmt *row, int first, const Pretune__Entry *key)
{
    int64_t pin_unix_ms = sqlite3_column_int64(row, first);
    ProtobufCBinaryData bans = db_blob(row, first + 1);
    bool is_intact =
        sqlite3_column_type(row, first + 2) == SQLITE_NULL
            ? bans.len == 0
            : (uint64_t)sqlite3_column_int64(row, first + 2) == checksum_of(key, pin_unix_ms, bans);
    Pretune__Record *record = is_intact ? pretune__record__unpack(NULL, bans.len, bans.data) : NULL;

    if (record)
        record_bans_lifts(record)->pin_unix_ms = pin_unix_ms;
    free(bans.data);
    return record;
}

Pretune__Record *lift_sql_read(struct db *db, int64_t environment_id, const Pretune__Entry *key)
{
    sqlite3_stmt *row =
        DB_QUERY(db, "SELECT " CONTENT_COLUMNS " FROM lifts WHERE environment = ? AND problem = ?",
                 DB_INT(environment_id), DB_TEXT(key->problem));

    if (!db_step(db, row))
        return NULL;
    Pretune__Record *record = read_content(row, 0, key);
    if (!record)
        log_warning(DAMAGE_TEXT, key->problem);
    sqlite3_reset(row);
    return record;
}

void lift_sql_write(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                    const Pretune__Record *record)
{
    int64_t pin_unix_ms = record->lifts ? record->lifts->pin_unix_ms : 0;
    ProtobufCBinaryData bans = message_pack(&record->base);

    must(bans.data);
    DB_RUN(db, "INSERT OR REPLACE INTO lifts VALUES (?, ?, ?, ?, ?, ?)", DB_INT(environment_id),
           DB_TEXT(key->problem), DB_TEXT(key->type), DB_INT(pin_unix_ms), DB_BLOB(bans),
           DB_INT(checksum_of(key, pin_unix_ms, bans)));
    free(bans.data);
}

bool lift_sql_find_damage(struct db *db, bool removes)
{
    bool has_found = false;
    sqlite3_stmt *row =
        db_bind(db,
                "SELECT " ENVIRONMENT_COLUMNS ", type, problem, " CONTENT_COLUMNS
                ", lifts.rowid FROM lifts LEFT JOIN environments ON id = environment",
                NULL, 0);

    while (db_step(db, row)) {
        Pretune__Entry *key = entry_sql_read_key(row);
        Pretune__Record *record = read_content(row, 10, key);
        has_found |= !record;
        if (!record && removes) {
            loss_sql_describe(db, DAMAGE_TEXT, key->problem);
            DB_RUN(db, "DELETE FROM lifts WHERE rowid = ?", DB_INT(sqlite3_column_int64(row, 13)));
        }
        message_free(record);
        message_free(key);
    }
    return has_found;
}
