#include "daemon/db/tables/ban_sql.h"

#include "daemon/db/tables/damage.h"
#include "daemon/db/tables/tier_sql.h"
#include "daemon/policy/family_versions.h"
#include "daemon/policy/record_bans.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"
#include "proto/storage/checksums.h"
#include "proto/wire/message.h"

/* Fails the transaction if a ban is damaged. One whose key is damaged is not found at all, and
 * shows only in that there are fewer bans than copies. */
static void check_bans(struct db *db, int64_t environment_id, const char *problem)
{
    if (DB_RUN(db,
               "SELECT total(" ROW_IS_DAMAGED ") OR count(*) != "
               "(SELECT count(*) FROM ban_copies WHERE environment = ?1 AND problem = ?2) "
               "FROM checked_bans WHERE environment = ?1 AND problem = ?2",
               DB_INT(environment_id), DB_TEXT(problem)))
        damage_fail(db, "a ban");
}

static sqlite3_stmt *select_bans(struct db *db, int64_t environment_id, const char *problem)
{
    check_bans(db, environment_id, problem);
    return DB_QUERY(db,
                    "SELECT family, algo_id, knobs, cause, by_operator, algo, origin, "
                    "created_unix_ms, family_version FROM bans WHERE environment = ? AND problem = "
                    "? ORDER BY 1, 2, 3",
                    DB_INT(environment_id), DB_TEXT(problem));
}

static Pretune__Candidate *read_banned(sqlite3_stmt *row)
{
    Pretune__Candidate *banned = entry_sql_read_choice(row);

    banned->reason = db_text(row, 3);
    banned->outcome = sqlite3_column_int(row, 4) ? OUTCOME_EXCLUDED : OUTCOME_BANNED;
    banned->algo = db_text(row, 5);
    banned->family_version = (uint32_t)sqlite3_column_int64(row, 8);
    return banned;
}

struct candidates ban_sql_read(struct db *db, int64_t environment_id, const char *problem)
{
    sqlite3_stmt *row = select_bans(db, environment_id, problem);
    struct candidates bans = {0};

    while (db_step(db, row)) {
        Pretune__Candidate *banned = read_banned(row);
        if (family_versions_end_ban(banned))
            message_free(banned);
        else
            APPEND(bans.items, bans.count) = banned;
    }
    return bans;
}

Pretune__Record *ban_sql_read_record(struct db *db, int64_t environment_id, const char *problem)
{
    sqlite3_stmt *row = select_bans(db, environment_id, problem);
    Pretune__Record *record = NEW(Pretune__Record);

    pretune__record__init(record);
    while (db_step(db, row)) {
        Pretune__Ban *ban = NEW(Pretune__Ban);
        pretune__ban__init(ban);
        ban->candidate = read_banned(row);
        ban->origin = db_text(row, 6);
        ban->created_unix_ms = sqlite3_column_int64(row, 7);
        APPEND(record->bans, record->n_bans) = ban;
    }
    record_bans_arrange(record);
    return record;
}

bool ban_sql_merge(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                   const Pretune__Ban *ban)
{
    const Pretune__Candidate *banned = ban->candidate;
    char *knobs = entry_sql_knobs_json(banned);

    check_bans(db, environment_id, key->problem);
    int64_t id =
        DB_RUN(db,
               "INSERT INTO bans VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, 0, ?12) "
               "ON CONFLICT DO UPDATE SET (cause, origin, created_unix_ms, by_operator, algo, "
               "family_version) = "
               "(?7, ?8, ?9, ?10, ?11, ?12) "
               "WHERE (?10, ?12, ?9, ?8, ?7, ?11) > (by_operator, family_version, created_unix_ms, "
               "origin, cause, algo) "
               "RETURNING rowid",
               DB_INT(environment_id), DB_TEXT(key->problem), DB_TEXT(banned->family),
               DB_INT(banned->algo_id), DB_TEXT(knobs), DB_TEXT(key->type), DB_TEXT(banned->reason),
               DB_TEXT(ban->origin), DB_INT(ban->created_unix_ms),
               DB_INT(banned->outcome == OUTCOME_EXCLUDED), DB_TEXT(banned->algo),
               DB_INT(banned->family_version));
    free(knobs);
    if (!id)
        return false;
    DB_RUN(db, CHECKSUMS_SET_BANS " WHERE rowid = ?", DB_INT(id));
    tier_sql_mark(db, key, SHARING_UNPUBLISHED);
    return true;
}

void ban_sql_write(struct db *db, const Pretune__Entry *key, const char *origin)
{
    int64_t environment_id = environment_sql_write(db, key->environment);
    Pretune__Ban ban = PRETUNE__BAN__INIT;

    ban.origin = (char *)origin;
    ban.created_unix_ms = clock_unix_ms();
    for (size_t i = 0; i < key->n_candidates; i++) {
        ban.candidate = key->candidates[i];
        ban_sql_merge(db, environment_id, key, &ban);
    }
}

void ban_sql_delete(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                    const Pretune__Candidate *choice)
{
    char *knobs = entry_sql_knobs_json(choice);

    DB_RUN(db,
           "DELETE FROM bans WHERE environment = ? AND problem = ? AND family = ? AND "
           "algo_id = ? AND knobs = ?",
           DB_INT(environment_id), DB_TEXT(key->problem), DB_TEXT(choice->family),
           DB_INT(choice->algo_id), DB_TEXT(knobs));
    free(knobs);
    tier_sql_mark(db, key, SHARING_UNPUBLISHED);
}
