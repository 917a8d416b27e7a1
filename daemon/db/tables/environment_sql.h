/* This module reads and writes the table `environments`. An environment is what a result depends on
 * besides its problem: the GPU model, and the builds of cuDNN and cuBLASLt. Other tables refer to
 * it by its id, which is never 0.
 *
 * Call these functions inside a transaction. A damaged environment fails the transaction. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* The columns that identify an environment, all its columns but the id and the checksum, and the
 * values to bind for the former. */
#define ENVIRONMENT_KEY "gpu, compute_capability, sm_count, profile, cudnn_id, cublaslt_id"
#define ENVIRONMENT_COLUMNS ENVIRONMENT_KEY ", cudnn_version, cublaslt_version"
#define ENVIRONMENT_KEY_VALUES(e)                                              \
    DB_TEXT((e)->gpu), DB_INT((e)->compute_capability), DB_INT((e)->sm_count), \
        DB_INT((e)->profile), DB_TEXT((e)->cudnn_id), DB_TEXT((e)->cublaslt_id)

/* Reads a row that starts with ENVIRONMENT_COLUMNS. The caller frees the result. */
Pretune__Environment *environment_sql_read(sqlite3_stmt *row);

/* Returns the environment's id, or 0 if it is not stored. */
int64_t environment_sql_find(struct db *db, const Pretune__Environment *environment);

/* Returns the environment's id, and adds its row if it is new. Fills in the libraries' versions
 * where the row lacks them. */
int64_t environment_sql_write(struct db *db, const Pretune__Environment *environment);
