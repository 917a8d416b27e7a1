/* The table `counts`, and keeping it small. Call these inside a transaction. */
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

/* The names of the rows that have a subject. */
#define COUNTER_ROW_MISS "miss"
#define COUNTER_ROW_STEPPED_ASIDE "stepped_aside"
/* And of those with no type and no source. */
#define COUNTER_ROW_LAUNCH_MS "launch_ms"

/* 0 for an empty `gpu`, and for a new one past the limit. */
int64_t counter_sql_source(struct db *db, const char *gpu, const char *cudnn_id,
                           const char *cublaslt_id);

/* To the present minute. */
void counter_sql_add(struct db *db, const char *name, int64_t source, const char *type,
                     const char *subject, double value);

/* Adds the counts of another database, each to its own period. */
void counter_sql_absorb(struct db *db, struct db *from);

/* Joins old periods and drops the rarest misses, when either is due. */
void counter_sql_tidy(struct db *db);

/* The length of the periods that counts of this age have, or are about to. */
int64_t counter_sql_period_s(int64_t age_s);
