/* The record of what damage has cost, which is kept in the database until the statistics are reset.
 * Call these inside a transaction. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Records and logs a sentence, which may quote damaged text. */
void loss_sql_name(struct db *db, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds to the count of what can be made again. `things` is a plural, such as "entries". */
void loss_sql_count(struct db *db, const char *things, int64_t count);

void loss_sql_clear(struct db *db);

void loss_sql_read(struct db *db, Pretune__DatabaseStats *stats);
