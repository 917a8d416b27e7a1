#include "daemon/db/tables/nearest_sql.h"

#include "proto/base/memory.h"
#include "proto/problem/similar.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

#define NEWEST_SEARCHED 10000
#define NEIGHBOURS 6
#define LEADERS 2
#define OTHER_ENVIRONMENT 3 /* the distance that another environment adds */

struct nearest {
    size_t count;
    struct neighbour {
        int64_t id;
        double distance;
    } items[NEIGHBOURS + 1];
};

/* Each row has an entry's id, its problem, and whether it is of another environment. */
static struct nearest find(struct db *db, sqlite3_stmt *row, const char *problem)
{
    struct nearest nearest = {0};

    while (db_step(db, row)) {
        struct neighbour found = {sqlite3_column_int64(row, 0),
                                  similar_distance(problem, db_peek(row, 1)) +
                                      OTHER_ENVIRONMENT * sqlite3_column_int(row, 2)};
        size_t at = nearest.count;
        for (; at > 0 && nearest.items[at - 1].distance > found.distance; at--)
            nearest.items[at] = nearest.items[at - 1];
        nearest.items[at] = found;
        nearest.count += nearest.count < NEIGHBOURS;
    }
    return nearest;
}

/* Adds the entry's best candidates among either our own kernels or the libraries'. A job may allow
 * only one of the two, so neither may take the other's places. */
static void add_leaders(struct candidates *winners, const Pretune__Entry *entry, bool own)
{
    size_t count = 0;

    for (size_t i = 0; entry && i < entry->n_candidates && count < LEADERS; i++) {
        const Pretune__Candidate *candidate = entry->candidates[i];
        if (candidate->outcome != OUTCOME_RANKED ||
            (candidate->library == PRETUNE__LIBRARY__BUILTIN) != own)
            continue;
        APPEND(winners->items, winners->count) = must(message_copy(&candidate->base));
        count++;
    }
}

struct candidates nearest_sql_winners(struct db *db, const Pretune__Environment *environment,
                                      const char *type, const char *problem)
{
    int64_t environment_id = environment_sql_find(db, environment);
    struct nearest nearest = find(
        db,
        DB_QUERY(db,
                 "SELECT id, problem, 0 FROM entries INDEXED BY entries_by_type WHERE type = ? "
                 "AND environment = ? AND measured ORDER BY id DESC LIMIT ?",
                 DB_TEXT(type), DB_INT(environment_id), DB_INT(NEWEST_SEARCHED)),
        problem);
    struct candidates winners = {0};

    for (size_t i = 0; i < nearest.count; i++) {
        Pretune__Entry *entry = entry_sql_read_entry(db, nearest.items[i].id, false);
        add_leaders(&winners, entry, true);
        add_leaders(&winners, entry, false);
        message_free(entry);
    }
    return winners;
}

Pretune__Entry *nearest_sql_entry(struct db *db, const Pretune__Environment *environment,
                                  const char *problem)
{
    int64_t environment_id = environment_sql_find(db, environment);
    int64_t id = DB_RUN(db,
                        "SELECT entries.id FROM environments CROSS JOIN entries ON environment = "
                        "environments.id WHERE problem = ? ORDER BY gpu = ?, entries.id",
                        DB_TEXT(problem), DB_TEXT(environment->gpu));

    /* A captured graph has no words to compare. */
    if (id == 0 && !strchr(problem, '{'))
        id =
            find(db,
                 DB_QUERY(db,
                          "SELECT id, problem, environment != ? FROM entries WHERE type != 'graph' "
                          "ORDER BY id DESC LIMIT ?",
                          DB_INT(environment_id), DB_INT(NEWEST_SEARCHED)),
                 problem)
                .items[0]
                .id;
    return entry_sql_read_entry(db, id, false);
}
