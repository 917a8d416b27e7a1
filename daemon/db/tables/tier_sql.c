#include "daemon/db/tables/tier_sql.h"

#define KEYS_OF(table)                                                            \
    "SELECT " ENVIRONMENT_COLUMNS ", type, problem, " table ".id FROM " table " " \
    "JOIN environments ON environments.id = environment "

void tier_sql_mark_entry(struct db *db, int64_t environment_id, const char *problem,
                         enum sharing sharing)
{
    DB_RUN(db,
           "UPDATE entries SET sharing = ?1 WHERE environment = ?2 AND problem = ?3 AND "
           "sharing != ?1",
           DB_INT(sharing), DB_INT(environment_id), DB_TEXT(problem));
}

/* A key gets its row in rule_sharing when it first has a ban or a lift. */
void tier_sql_mark_bans(struct db *db, int64_t environment_id, const char *problem,
                        enum sharing sharing)
{
    DB_RUN(db,
           "INSERT INTO rule_sharing SELECT NULL, ?2, ?3, type, ?1 FROM ("
           "SELECT type FROM bans WHERE environment = ?2 AND problem = ?3 UNION ALL "
           "SELECT type FROM lifts WHERE environment = ?2 AND problem = ?3 UNION ALL "
           "SELECT type FROM rule_sharing WHERE environment = ?2 AND problem = ?3 LIMIT 1) "
           "WHERE true ON CONFLICT DO UPDATE SET sharing = ?1 WHERE sharing != ?1",
           DB_INT(sharing), DB_INT(environment_id), DB_TEXT(problem));
}

void tier_sql_mark(struct db *db, const Pretune__Entry *key, enum sharing sharing)
{
    int64_t environment_id = environment_sql_find(db, key->environment);

    tier_sql_mark_entry(db, environment_id, key->problem, sharing);
    if (sharing != SHARING_NEVER && environment_id)
        tier_sql_mark_bans(db, environment_id, key->problem, sharing);
}

static Pretune__Entry *read_key(struct db *db, sqlite3_stmt *row, int64_t *id)
{
    if (!db_step(db, row))
        return NULL;
    *id = sqlite3_column_int64(row, 10);
    return entry_sql_read_key(row);
}

Pretune__Entry *tier_sql_next_unpublished(struct db *db, struct tier_sql_cursor *cursor)
{
    sqlite3_stmt *bans = DB_QUERY(
        db, KEYS_OF("rule_sharing") "WHERE sharing = 0 AND rule_sharing.id > ? ORDER BY 11 LIMIT 1",
        DB_INT(cursor->bans_id));
    sqlite3_stmt *entries =
        DB_QUERY(db, KEYS_OF("entries") "WHERE sharing = 0 AND entries.id > ? ORDER BY 11 LIMIT 1",
                 DB_INT(cursor->entry_id));
    Pretune__Entry *key = read_key(db, bans, &cursor->bans_id);

    return key ? key : read_key(db, entries, &cursor->entry_id);
}

static Pretune__Entry *read_published_bans(struct db *db, int64_t after_id, int64_t *id)
{
    sqlite3_stmt *row = DB_QUERY(
        db, KEYS_OF("rule_sharing") "WHERE sharing = 1 AND rule_sharing.id > ? ORDER BY 11 LIMIT 1",
        DB_INT(after_id));

    return read_key(db, row, id);
}

Pretune__Entry *tier_sql_next_published_bans(struct db *db, struct tier_sql_cursor *cursor)
{
    Pretune__Entry *key = read_published_bans(db, cursor->bans_id, &cursor->bans_id);

    return key ? key : read_published_bans(db, 0, &cursor->bans_id);
}

uint64_t tier_sql_count_unpublished(struct db *db)
{
    return (uint64_t)DB_ASK(
        db, "SELECT (SELECT count(*) FROM entries WHERE sharing = 0) + count(*) FROM rule_sharing "
            "LEFT JOIN entries USING (environment, problem) WHERE rule_sharing.sharing = 0 AND "
            "entries.sharing IS NOT 0 AND environment IN (SELECT id FROM environments)");
}

int64_t tier_sql_identify(struct db *db, const char *identity, int64_t newest_change)
{
    if (!DB_RUN(db, "SELECT 1 FROM tier WHERE identity = ?", DB_TEXT(identity))) {
        db_execute(db, "DELETE FROM tier; UPDATE entries SET sharing = 0 WHERE sharing = 1; "
                       "UPDATE rule_sharing SET sharing = 0 WHERE sharing = 1");
        bool has_private_entries = DB_ASK(db, "SELECT 1 FROM entries WHERE sharing = 2 LIMIT 1");
        DB_RUN(db, "INSERT INTO tier VALUES (?, ?)", DB_TEXT(identity),
               DB_INT(has_private_entries ? 0 : newest_change));
    }
    return DB_ASK(db, "SELECT last_change FROM tier");
}

void tier_sql_note_change(struct db *db, int64_t change)
{
    DB_RUN(db, "UPDATE tier SET last_change = ?", DB_INT(change));
}
