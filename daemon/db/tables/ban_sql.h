/* Bans as rows of the database. Call these inside a transaction. A ban for a fault has the outcome
 * BANNED, and an operator's is a pattern with the outcome EXCLUDED. A damaged ban fails the
 * transaction, so that no answer is ever given without it. */
#pragma once

#include "daemon/db/tables/entry_sql.h"

struct candidates ban_sql_read(struct db *db, int64_t environment_id, const char *problem);
void ban_sql_read_into(struct db *db, int64_t environment_id, Pretune__Record *record);

/* Of two bans of one choice an operator's stays, and then the later. True if this one does. */
bool ban_sql_merge(struct db *db, int64_t environment_id, const Pretune__Entry *key,
                   const Pretune__Ban *ban);

/* The bans are the candidates of `key`, which gives nothing else but what they are for. */
void ban_sql_write(struct db *db, const Pretune__Entry *key, const char *origin);
void ban_sql_delete(struct db *db, const Pretune__Entry *key);
