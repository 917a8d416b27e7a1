#include "daemon/db/tables/displaced_sql.h"

#include "daemon/policy/pins_and_bans.h"
#include "daemon/policy/record_key.h"
#include "daemon/policy/result_order.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

void displaced_sql_drop_pin(Pretune__Entry *entry)
{
    pins_and_bans_pin(entry, NULL);
    entry->pinned_unix_ms = 0;
}

static Pretune__Entry *copy_without_pin(const Pretune__Entry *entry)
{
    Pretune__Entry *copy = must(message_copy(&entry->base));

    displaced_sql_drop_pin(copy);
    return copy;
}

/* Returns NULL if the entry has no displaced result, or a damaged one. */
static Pretune__Entry *read_displaced(struct db *db, int64_t id, const Pretune__Entry *key)
{
    sqlite3_stmt *row =
        DB_QUERY(db, "SELECT result, checksum FROM displaced_entries WHERE entry = ?", DB_INT(id));

    if (!db_step(db, row))
        return NULL;
    ProtobufCBinaryData result = db_blob(row, 0);
    bool is_intact = record_key_checksum(key, result) == (uint64_t)sqlite3_column_int64(row, 1);
    Pretune__Entry *entry =
        is_intact ? pretune__entry__unpack(NULL, result.len, result.data) : NULL;
    free(result.data);
    sqlite3_reset(row);
    return entry;
}

static void write_displaced(struct db *db, int64_t id, const Pretune__Entry *entry)
{
    ProtobufCBinaryData result = message_pack(&entry->base);

    must(result.data);
    DB_RUN(db, "INSERT OR REPLACE INTO displaced_entries VALUES (?, ?, ?)", DB_INT(id),
           DB_BLOB(result), DB_INT(record_key_checksum(entry, result)));
    free(result.data);
}

/* Merges two results, frees the loser and returns the winner. `theirs` may be NULL. */
static Pretune__Entry *join(Pretune__Entry *ours, Pretune__Entry *theirs, bool *changed)
{
    Pretune__Entry *winner = theirs ? result_order_join(ours, theirs, changed) : ours;

    message_free(winner == ours ? theirs : ours);
    return winner;
}

bool displaced_sql_save(struct db *db, int64_t environment_id, const Pretune__Entry *winner,
                        const Pretune__Entry *loser)
{
    bool changed = false;

    if (winner->pinned_unix_ms == 0)
        return false;
    int64_t id = entry_sql_find_entry(db, environment_id, winner->problem);
    Pretune__Entry *best = join(copy_without_pin(winner), read_displaced(db, id, winner), &changed);
    best = join(best, copy_without_pin(loser), &changed);
    if (changed)
        write_displaced(db, id, best);
    message_free(best);
    return changed;
}

void displaced_sql_restore(struct db *db, int64_t environment_id, const Pretune__Entry *key)
{
    int64_t id = entry_sql_find_entry(db, environment_id, key->problem);
    Pretune__Entry *entry = entry_sql_read_entry(db, id, true);

    if (!entry)
        return;
    displaced_sql_drop_pin(entry);
    entry = join(entry, read_displaced(db, id, key), &(bool){false});
    DB_RUN(db, "DELETE FROM displaced_entries WHERE entry = ?", DB_INT(id));
    entry_sql_write_entry(db, environment_id, entry);
    message_free(entry);
}
