#include "daemon/cache/bans.h"

#include "proto/candidate.h"
#include "proto/memory.h"

struct candidates bans_read(struct db *db, int64_t environment_id, const char *problem)
{
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT family, algo_id, knobs, cause, by_operator, algo FROM bans "
                 "WHERE environment = ? AND problem = ?",
                 DB_INT(environment_id), DB_TEXT(problem));
    struct candidates bans = {0};

    while (db_step(db, row)) {
        Pretune__Candidate *banned = rows_read_identity(row);
        banned->reason = db_text(row, 3);
        banned->outcome = sqlite3_column_int(row, 4) ? OUTCOME_EXCLUDED : OUTCOME_BANNED;
        banned->algo = db_text(row, 5);
        APPEND(bans.items, bans.count) = banned;
    }
    return bans;
}

void bans_write(struct db *db, const Pretune__Entry *key, const char *origin)
{
    int64_t environment_id = rows_write_environment(db, key->environment);

    for (size_t i = 0; i < key->n_candidates; i++) {
        const Pretune__Candidate *banned = key->candidates[i];
        char *knobs = rows_knobs_json(banned);
        DB_RUN(db, "INSERT OR IGNORE INTO bans VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               DB_INT(environment_id), DB_TEXT(key->problem), DB_TEXT(banned->family),
               DB_INT(banned->algo_id), DB_TEXT(knobs), DB_TEXT(key->type), DB_TEXT(banned->reason),
               DB_TEXT(origin), DB_INT(rows_unix_ms()), DB_INT(banned->outcome == OUTCOME_EXCLUDED),
               DB_TEXT(banned->algo));
        free(knobs);
    }
}

void bans_delete(struct db *db, const Pretune__Entry *key)
{
    int64_t environment_id = rows_find_environment(db, key->environment);

    for (size_t i = 0; i < key->n_candidates; i++) {
        const Pretune__Candidate *banned = key->candidates[i];
        char *knobs = rows_knobs_json(banned);
        DB_RUN(db,
               "DELETE FROM bans WHERE environment = ? AND problem = ? AND family = ? AND "
               "algo_id = ? AND knobs = ?",
               DB_INT(environment_id), DB_TEXT(key->problem), DB_TEXT(banned->family),
               DB_INT(banned->algo_id), DB_TEXT(knobs));
        free(knobs);
    }
}
