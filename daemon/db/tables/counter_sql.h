/* This module writes the table `counts`, from which the statistics are made. A row is the sum of
 * one counter over one period, for one problem type and one source, which is a GPU with a set of
 * libraries. To keep the table small, periods grow from a minute to an hour to a day as they age.
 *
 * Call the functions that take a `db` inside a transaction, on the writer's thread. */
#pragma once

#include "daemon/db/sqlite/db.h"

enum counter {
    COUNTER_HITS,
    COUNTER_MISSES,
    COUNTER_PLAN_HITS,
    COUNTER_JOBS,
    COUNTER_TUNING_MS,
    COUNTER_GAINED_MS,
    COUNTER_COUNT
};
extern const char *const counter_names[COUNTER_COUNT];

/* The names of the rows that have a subject, which is a problem or a reason. */
#define COUNTER_ROW_MISS "miss"
#define COUNTER_ROW_STEPPED_ASIDE "stepped_aside"
/* The name of the rows that have no type and no source. */
#define COUNTER_ROW_LAUNCH_MS "launch_ms"

/* Returns the id of that source, and adds the source if it is new. Returns 0, the unknown source,
 * if `gpu` is empty or there are too many sources. */
int64_t counter_sql_source(struct db *db, const char *gpu, const char *cudnn_id,
                           const char *cublaslt_id);

/* Adds the value to the counter's row for the present minute. */
void counter_sql_add(struct db *db, const char *name, int64_t source, const char *type,
                     const char *subject, double value);

/* Adds the counts of another database, each to its own period. */
void counter_sql_merge(struct db *db, struct db *from);

/* Joins old periods and drops the rarest misses, when either is due. */
void counter_sql_tidy(struct db *db);

/* Returns the length of the periods that counts of this age have, or are about to have. */
int64_t counter_sql_period_s(int64_t age_s);
