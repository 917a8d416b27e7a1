#include "daemon/db/tables/stats_sql.h"

#include <math.h>
#include <sys/param.h>

#include "daemon/db/tables/counter_sql.h"
#include "daemon/db/tables/environment_sql.h"
#include "daemon/db/tables/loss_sql.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/problem/problem.h"
#include "proto/result/filter.h"
#include "proto/wire/message.h"

/* The part of the database that a request asks about. The last two are JSON arrays of ids. */
struct scope {
    const char *type;
    int64_t since_unix_s;
    char *sources;
    char *environments;
};

/* A period that reaches into the time asked for counts whole. */
#define IN_TIME "start_unix_s + length_s > ?1"
#define IN_SCOPE \
    IN_TIME " AND source IN (SELECT value FROM json_each(?2)) AND ?3 IN ('', counts.type)"
#define SCOPE_VALUES(s) DB_INT((s)->since_unix_s), DB_TEXT((s)->sources), DB_TEXT((s)->type)

#define VERSION_OF(library)                                                                        \
    "coalesce((SELECT " library "_version FROM environments e WHERE e." library "_id = s." library \
    "_id), '')"

/* Returns the ids that the filter allows as a JSON array, which the caller frees. Each row has
 * ENVIRONMENT_COLUMNS and an id. The array starts with 0, the unknown source, if the filter allows
 * all, and otherwise with -1, which matches nothing. */
static char *allowed_ids(struct db *db, sqlite3_stmt *row, const Pretune__Filter *filter)
{
    char *ids = NULL;
    size_t bytes;
    FILE *stream = must(open_memstream(&ids, &bytes));

    fputs(filter_narrows_environments(filter) ? "[-1" : "[0", stream);
    while (db_step(db, row)) {
        Pretune__Environment *environment = environment_sql_read(row);
        if (filter_allows_environment(filter, environment))
            fprintf(stream, ",%lld", sqlite3_column_int64(row, 8));
        message_free(environment);
    }
    fputc(']', stream);
    fclose(stream);
    return must(ids);
}

static struct scope scope_of(struct db *db, const Pretune__StatsRequest *asked, const char *type)
{
    static const char sources[] = "SELECT gpu, 0, 0, 0, cudnn_id, cublaslt_id, " VERSION_OF(
        "cudnn") ", " VERSION_OF("cublaslt") ", id FROM count_sources s";
    static const char environments[] = "SELECT " ENVIRONMENT_COLUMNS ", id FROM environments";

    return (struct scope){
        type,
        asked->since_unix_ms / 1000,
        allowed_ids(db, db_bind(db, sources, NULL, 0), asked->filter),
        allowed_ids(db, db_bind(db, environments, NULL, 0), asked->filter),
    };
}

static void add_counts(struct db *db, const struct scope *scope, enum counter counter,
                       Pretune__Stats *stats)
{
    sqlite3_stmt *row = DB_QUERY(db,
                                 "SELECT type, total(value), min(start_unix_s) FROM counts "
                                 "WHERE name = ?4 AND " IN_SCOPE " GROUP BY type",
                                 SCOPE_VALUES(scope), DB_TEXT(counter_names[counter]));
    struct error ignored;

    while (db_step(db, row)) {
        const struct problem_type *type = problem_type_find(db_peek(row, 0), &ignored);
        if (!type)
            continue;
        Pretune__TypeStats *t = stats->types[type - problem_types];
        uint64_t *const whole[] = {&t->hits, &t->misses, &t->plan_hits, &t->jobs};
        int64_t from_ms = 1000 * sqlite3_column_int64(row, 2);
        if (counter < COUNT_OF(whole))
            *whole[counter] = (uint64_t)sqlite3_column_int64(row, 1);
        else
            *(counter == COUNTER_GAINED_MS ? &t->gained_ms : &t->tuning_ms) =
                sqlite3_column_double(row, 1);
        if (!stats->counted_from_unix_ms || from_ms < stats->counted_from_unix_ms)
            stats->counted_from_unix_ms = from_ms;
    }
}

/* Returns how many entries it has added. */
static uint64_t add_entries(struct db *db, int64_t environment_id, Pretune__TypeStats *type)
{
    sqlite3_stmt *row = DB_QUERY(db, "SELECT gain FROM entries WHERE type = ? AND environment = ?",
                                 DB_TEXT(type->type), DB_INT(environment_id));
    uint64_t before = type->entries;

    for (; db_step(db, row); type->entries++) {
        double gain = sqlite3_column_double(row, 0);
        if (gain > 0) {
            type->compared++;
            type->log_gains += log(gain);
            type->best_gain = fmax(type->best_gain, gain);
        }
    }
    return type->entries - before;
}

static void add_environments(struct db *db, const struct scope *scope, Pretune__Stats *stats)
{
    sqlite3_stmt *row = DB_QUERY(db,
                                 "SELECT " ENVIRONMENT_COLUMNS ", id FROM environments "
                                 "WHERE id IN (SELECT value FROM json_each(?))",
                                 DB_TEXT(scope->environments));

    while (db_step(db, row)) {
        uint64_t entries = 0;
        for (size_t i = 0; i < stats->n_types; i++)
            if (!*scope->type || strcmp(scope->type, stats->types[i]->type) == 0)
                entries += add_entries(db, sqlite3_column_int64(row, 8), stats->types[i]);
        if (entries == 0)
            continue;
        Pretune__EnvironmentStats *item = NEW(Pretune__EnvironmentStats);
        pretune__environment_stats__init(item);
        item->environment = environment_sql_read(row);
        item->entries = entries;
        APPEND(stats->environments, stats->n_environments) = item;
    }
}

/* A problem is cached if each GPU and library set that missed it has an entry now. */
static void add_frequent_misses(struct db *db, const struct scope *scope, uint32_t most,
                                Pretune__Stats *stats)
{
    sqlite3_stmt *row = DB_QUERY(
        db,
        "SELECT subject, total(value), min(EXISTS (SELECT 1 FROM count_sources s "
        "CROSS JOIN environments e USING (gpu, cudnn_id, cublaslt_id) CROSS JOIN entries "
        "WHERE s.id = source AND environment = e.id AND problem = subject)) "
        "FROM counts WHERE name = '" COUNTER_ROW_MISS "' AND " IN_SCOPE " GROUP BY subject "
        "ORDER BY 2 DESC, 3, max(start_unix_s) DESC, 1 LIMIT ?4",
        SCOPE_VALUES(scope), DB_INT(MIN(most, MAX_FREQUENT_MISSES)));

    while (most > 0 && db_step(db, row)) {
        Pretune__FrequentMiss *miss = NEW(Pretune__FrequentMiss);
        pretune__frequent_miss__init(miss);
        miss->problem = db_text(row, 0);
        miss->misses = (uint64_t)sqlite3_column_int64(row, 1);
        miss->cached = sqlite3_column_int(row, 2);
        APPEND(stats->frequent_misses, stats->n_frequent_misses) = miss;
    }
}

static void add_reasons(struct db *db, const struct scope *scope, Pretune__Stats *stats)
{
    sqlite3_stmt *row = DB_QUERY(db,
                                 "SELECT subject, total(value) FROM counts WHERE name = "
                                 "'" COUNTER_ROW_STEPPED_ASIDE "' AND " IN_TIME
                                 " GROUP BY subject ORDER BY 2 DESC, 1",
                                 DB_INT(scope->since_unix_s));

    while (db_step(db, row)) {
        Pretune__ReasonCount *reason = NEW(Pretune__ReasonCount);
        pretune__reason_count__init(reason);
        reason->reason = db_text(row, 0);
        reason->count = (uint64_t)sqlite3_column_int64(row, 1);
        APPEND(stats->stepped_aside, stats->n_stepped_aside) = reason;
    }
}

static void add_launches(struct db *db, const struct scope *scope, Pretune__Stats *stats)
{
    sqlite3_stmt *row = DB_QUERY(
        db,
        "SELECT total(value) FROM counts WHERE name = '" COUNTER_ROW_LAUNCH_MS "' AND " IN_SCOPE,
        SCOPE_VALUES(scope));

    while (db_step(db, row))
        stats->launch_ms = sqlite3_column_double(row, 0);
}

static void add_timeline(struct db *db, const struct scope *scope, Pretune__Stats *stats)
{
    int64_t length_s =
        counter_sql_period_s((stats->now_unix_ms - stats->counted_from_unix_ms) / 1000);
    sqlite3_stmt *row =
        DB_QUERY(db,
                 "SELECT start_unix_s / ?4 * ?4, total(value * (name = 'hits')), "
                 "total(value * (name = 'misses')) FROM counts "
                 "WHERE name IN ('hits', 'misses') AND " IN_SCOPE " GROUP BY 1 ORDER BY 1",
                 SCOPE_VALUES(scope), DB_INT(length_s));

    stats->period_ms = 1000 * length_s;
    while (db_step(db, row)) {
        Pretune__Period *period = NEW(Pretune__Period);
        pretune__period__init(period);
        period->start_unix_ms = 1000 * sqlite3_column_int64(row, 0);
        period->hits = (uint64_t)sqlite3_column_int64(row, 1);
        period->misses = (uint64_t)sqlite3_column_int64(row, 2);
        APPEND(stats->timeline, stats->n_timeline) = period;
    }
}

static void reset(struct db *db, const struct scope *scope)
{
    DB_RUN(db, "DELETE FROM counts WHERE " IN_SCOPE, SCOPE_VALUES(scope));
    DB_ASK(db, "DELETE FROM count_sources WHERE id NOT IN (SELECT source FROM counts)");
}

Pretune__Stats *stats_sql_read(struct db *db, const Pretune__StatsRequest *asked, const char *type)
{
    struct scope scope = scope_of(db, asked, type);
    Pretune__Stats *stats = NEW(Pretune__Stats);

    pretune__stats__init(stats);
    stats->now_unix_ms = clock_unix_ms();
    for (int i = 0; i < TYPE_COUNT; i++) {
        Pretune__TypeStats *row = APPEND(stats->types, stats->n_types) = NEW(Pretune__TypeStats);
        pretune__type_stats__init(row);
        row->type = must_strdup(problem_types[i].name);
    }
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        add_counts(db, &scope, counter, stats);
    add_environments(db, &scope, stats);
    add_frequent_misses(db, &scope, asked->frequent_misses, stats);
    add_reasons(db, &scope, stats);
    add_launches(db, &scope, stats);
    if (asked->timeline)
        add_timeline(db, &scope, stats);
    stats->bans = (uint64_t)DB_RUN(db,
                                   "SELECT count(*) FROM bans WHERE ? IN ('', type) AND "
                                   "environment IN (SELECT value FROM json_each(?))",
                                   DB_TEXT(type), DB_TEXT(scope.environments));
    pretune__database_stats__init(stats->database = NEW(Pretune__DatabaseStats));
    loss_sql_read(db, stats->database);
    if (asked->reset)
        reset(db, &scope);
    if (asked->reset && !*type && !asked->since_unix_ms &&
        !filter_narrows_environments(asked->filter))
        loss_sql_clear(db);
    free(scope.sources);
    free(scope.environments);
    return stats;
}
