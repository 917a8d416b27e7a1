#include "daemon/db/tables/counter_sql.h"

#include <time.h>

#define MINUTE_S INT64_C(60)
#define HOUR_S (60 * MINUTE_S)
#define DAY_S (24 * HOUR_S)
#define MAX_SOURCES 1024
#define MAX_MISS_ROWS 16384
#define TIDY_ROWS 1024

const char *const counter_names[COUNTER_COUNT] = {"hits", "misses",    "plan_hits",
                                                  "jobs", "tuning_ms", "gained_ms"};

static const struct {
    int64_t age_s, length_s;
} periods[] = {{7 * DAY_S, DAY_S}, {3 * HOUR_S, HOUR_S}};

/* Only the writer's thread uses these. */
static int64_t joined_hour;
static size_t misses_added = TIDY_ROWS;

int64_t counter_sql_period_s(int64_t age_s)
{
    for (size_t i = 0; i < COUNT_OF(periods); i++)
        if (age_s > periods[i].age_s)
            return periods[i].length_s;
    return MINUTE_S;
}

int64_t counter_sql_source(struct db *db, const char *gpu, const char *cudnn_id,
                           const char *cublaslt_id)
{
    int64_t id = DB_RUN(
        db, "SELECT id FROM count_sources WHERE gpu = ? AND cudnn_id = ? AND cublaslt_id = ?",
        DB_TEXT(gpu), DB_TEXT(cudnn_id), DB_TEXT(cublaslt_id));

    if (id || !*gpu)
        return id;
    DB_RUN(db,
           "INSERT INTO count_sources SELECT NULL, ?, ?, ? "
           "WHERE (SELECT count(*) FROM count_sources) < ?",
           DB_TEXT(gpu), DB_TEXT(cudnn_id), DB_TEXT(cublaslt_id), DB_INT(MAX_SOURCES));
    return db_changed(db) ? sqlite3_last_insert_rowid(db->handle) : 0;
}

#define OR_ADD                                                                      \
    " ON CONFLICT (name, start_unix_s, length_s, source, type, subject) DO UPDATE " \
    "SET value = value + excluded.value"

#define ADD_COUNT "INSERT INTO counts VALUES (?, ?, ?, ?, ?, ?, ?)" OR_ADD

void counter_sql_add(struct db *db, const char *name, int64_t source, const char *type,
                     const char *subject, double value)
{
    if (value == 0)
        return;
    DB_RUN(db, ADD_COUNT, DB_TEXT(name), DB_INT(time(NULL) / MINUTE_S * MINUTE_S), DB_INT(MINUTE_S),
           DB_INT(source), DB_TEXT(type), DB_TEXT(subject), DB_REAL(value));
    misses_added += *subject != '\0';
}

void counter_sql_merge(struct db *db, struct db *from)
{
    sqlite3_stmt *row =
        db_bind(from,
                "SELECT name, start_unix_s, length_s, type, subject, value, gpu, cudnn_id, "
                "cublaslt_id FROM counts LEFT JOIN count_sources ON count_sources.id = source",
                NULL, 0);

    while (db_step(from, row)) {
        int64_t source = counter_sql_source(db, db_peek(row, 6), db_peek(row, 7), db_peek(row, 8));
        DB_RUN(db, ADD_COUNT, DB_TEXT(db_peek(row, 0)), DB_INT(sqlite3_column_int64(row, 1)),
               DB_INT(sqlite3_column_int64(row, 2)), DB_INT(source), DB_TEXT(db_peek(row, 3)),
               DB_TEXT(db_peek(row, 4)), DB_REAL(sqlite3_column_double(row, 5)));
    }
    joined_hour = 0;
    misses_added = TIDY_ROWS;
}

static void join_periods(struct db *db, int64_t before_unix_s, int64_t length_s)
{
    DB_RUN(db,
           "INSERT INTO counts SELECT name, start_unix_s / ?2 * ?2, ?2, source, type, subject, "
           "value FROM counts WHERE start_unix_s < ?1 AND length_s < ?2" OR_ADD,
           DB_INT(before_unix_s), DB_INT(length_s));
    DB_RUN(db, "DELETE FROM counts WHERE start_unix_s < ? AND length_s < ?", DB_INT(before_unix_s),
           DB_INT(length_s));
}

/* Drops the least missed quarter of the problems, until the rows are within their limit. */
static void drop_rare_misses(struct db *db)
{
    while (DB_RUN(db, "SELECT count(*) > ? FROM counts WHERE name = '" COUNTER_ROW_MISS "'",
                  DB_INT(MAX_MISS_ROWS)))
        DB_RUN(db,
               "DELETE FROM counts WHERE name = ?1 AND subject IN (SELECT subject FROM counts "
               "WHERE name = ?1 GROUP BY subject ORDER BY total(value), max(start_unix_s) "
               "LIMIT (SELECT count(DISTINCT subject) / 4 + 1 FROM counts WHERE name = ?1))",
               DB_TEXT(COUNTER_ROW_MISS));
}

void counter_sql_tidy(struct db *db)
{
    int64_t now_s = time(NULL);

    for (size_t i = 0; now_s / HOUR_S != joined_hour && i < COUNT_OF(periods); i++)
        join_periods(db, (now_s - periods[i].age_s) / periods[i].length_s * periods[i].length_s,
                     periods[i].length_s);
    joined_hour = now_s / HOUR_S;
    if (misses_added >= TIDY_ROWS) {
        drop_rare_misses(db);
        misses_added = 0;
    }
}
