#include "daemon/cache/sharing.h"

#include "daemon/cache/order.h"
#include "daemon/cache/records.h"
#include "daemon/cache/rules.h"
#include "proto/frame.h"
#include "proto/memory.h"

static int64_t find(struct db *db, const Pretune__Entry *key)
{
    return rows_find_entry(db, rows_find_environment(db, key->environment), key->problem);
}

void sharing_mark(struct db *db, const Pretune__Entry *key, enum sharing sharing)
{
    int64_t id = find(db, key);

    DB_RUN(db, "UPDATE entries SET sharing = ?1 WHERE id = ?2 AND sharing != ?1", DB_INT(sharing),
           DB_INT(id));
}

void sharing_note_undoing(struct db *db, const Pretune__Entry *key)
{
    int64_t id = find(db, key);

    DB_RUN(db,
           "UPDATE entries SET undone_unix_ms = max(?, undone_unix_ms + 1), sharing = 0 "
           "WHERE id = ?",
           DB_INT(rows_unix_ms()), DB_INT(id));
}

static int64_t read_undoing(struct db *db, int64_t id)
{
    return DB_RUN(db, "SELECT undone_unix_ms FROM entries WHERE id = ?", DB_INT(id));
}

static bool unpin_if_older(Pretune__Entry *entry, int64_t undone_unix_ms)
{
    if (!entry || entry->pinned_unix_ms == 0 || entry->pinned_unix_ms > undone_unix_ms)
        return false;
    rules_pin(entry, NULL);
    entry->pinned_unix_ms = 0;
    return true;
}

/* The side that has not heard of an undoing loses its pin and bans from before it. Those that still
 * hold come back from the other side. */
static void undo_theirs(Pretune__Record *theirs, int64_t undone_unix_ms)
{
    size_t kept = 0;

    unpin_if_older(theirs->entry, undone_unix_ms);
    for (size_t i = 0; i < theirs->n_bans; i++) {
        if (theirs->bans[i]->created_unix_ms > undone_unix_ms)
            theirs->bans[kept++] = theirs->bans[i];
        else
            message_free(theirs->bans[i]);
    }
    theirs->n_bans = kept;
}

static void undo_ours(struct db *db, Pretune__Entry *ours, int64_t undone_unix_ms)
{
    int64_t environment_id = rows_find_environment(db, ours->environment);

    if (unpin_if_older(ours, undone_unix_ms))
        rows_write_entry(db, environment_id, ours);
    DB_RUN(db, "DELETE FROM bans WHERE environment = ? AND problem = ? AND created_unix_ms <= ?",
           DB_INT(environment_id), DB_TEXT(ours->problem), DB_INT(undone_unix_ms));
}

bool sharing_take(struct db *db, Pretune__Record *theirs)
{
    Pretune__Contents added = PRETUNE__CONTENTS__INIT;
    Pretune__Imported tally = {.added = &added};
    int64_t id = find(db, theirs->entry);
    int64_t undone_unix_ms = read_undoing(db, id);
    bool has_news = theirs->undone_unix_ms > undone_unix_ms;
    Pretune__Entry *ours = rows_read_entry(db, id, true);

    if (ours && has_news)
        undo_ours(db, ours, theirs->undone_unix_ms);
    if (theirs->undone_unix_ms < undone_unix_ms)
        undo_theirs(theirs, undone_unix_ms);
    if (ours && order_extends(ours, theirs->entry))
        theirs->entry->effort = 0;
    message_free(ours);
    bool changed = records_merge(db, theirs, &tally);
    if (has_news) {
        id = find(db, theirs->entry);
        DB_RUN(db, "UPDATE entries SET undone_unix_ms = ? WHERE id = ?",
               DB_INT(theirs->undone_unix_ms), DB_INT(id));
    }
    return changed || has_news;
}

Pretune__Record *sharing_read(struct db *db, const Pretune__Entry *key, bool with_plans)
{
    int64_t id = find(db, key);
    Pretune__Record *record = id ? records_read(db, key, with_plans) : NULL;

    if (record)
        record->undone_unix_ms = read_undoing(db, id);
    return record;
}

Pretune__Entry *sharing_next_owed(struct db *db, int64_t *after_id)
{
    sqlite3_stmt *row = DB_QUERY(db,
                                 "SELECT " ENVIRONMENT_COLUMNS ", type, problem, entries.id "
                                 "FROM entries JOIN environments ON environments.id = environment "
                                 "WHERE sharing = 0 AND entries.id > ? ORDER BY entries.id LIMIT 1",
                                 DB_INT(*after_id));

    if (!db_step(db, row))
        return NULL;
    *after_id = sqlite3_column_int64(row, 10);
    return rows_read_key(row);
}

uint64_t sharing_count_owed(struct db *db)
{
    return (uint64_t)DB_ASK(db, "SELECT count(*) FROM entries WHERE sharing = 0");
}

int64_t sharing_meet(struct db *db, const char *identity, int64_t newest_change)
{
    if (!DB_RUN(db, "SELECT 1 FROM tier WHERE identity = ?", DB_TEXT(identity))) {
        DB_ASK(db, "DELETE FROM tier");
        DB_RUN(db, "INSERT INTO tier VALUES (?, ?)", DB_TEXT(identity), DB_INT(newest_change));
        DB_RUN(db, "UPDATE entries SET sharing = ? WHERE sharing = ?", DB_INT(SHARING_OWED),
               DB_INT(SHARING_DONE));
    }
    return DB_ASK(db, "SELECT last_change FROM tier");
}

void sharing_note_change(struct db *db, int64_t change)
{
    DB_RUN(db, "UPDATE tier SET last_change = ?", DB_INT(change));
}
