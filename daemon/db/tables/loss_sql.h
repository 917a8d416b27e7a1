/* This module reads and writes the table `losses`, which tells the operator what damage to the
 * database has cost. Losses stay there until the statistics are reset. Call these functions inside
 * a transaction. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Records and logs a sentence about one loss. It may quote damaged text, which is made
 * printable. */
void loss_sql_describe(struct db *db, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds to the count of lost things that can be made again. `things` is a plural, such as
 * "entries". */
void loss_sql_count(struct db *db, const char *things, int64_t count);

void loss_sql_clear(struct db *db);

/* Adds a sentence for each loss to the statistics, the latest first. */
void loss_sql_read(struct db *db, Pretune__DatabaseStats *stats);
