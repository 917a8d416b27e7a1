/* This module knows the database's format. It recognizes our files, reads their version, and
 * migrates them with the scripts in schema/. Each migration is one durable transaction, so an
 * interrupted one leaves the version before it. Call these functions outside a transaction, on the
 * thread that uses the connection. */
#pragma once

#include "daemon/db/sqlite/db.h"

#define SCHEMA_LATEST INT64_MAX

/* A new, empty file has version 0. One that is another program's, or is from a newer version of
 * ours, fails with STATUS_BAD_VERSION. */
bool schema_read_version(struct db *db, int64_t *version, struct error *error);

/* Connects to the file for writing, and creates it or migrates it up to `version`. With
 * SCHEMA_LATEST it also renames the problems that a migration has listed. A file that is
 * refused is left as it is. If the schema, an environment, a ban or a pinned entry is damaged, it
 * fails and sets db->damaged. The caller calls db_close() whatever the result. */
bool schema_open(struct db *db, const char *path, int64_t version, struct error *error);

/* Migrates a database that schema_open() has opened at an earlier version. */
bool schema_migrate(struct db *db, int64_t version, struct error *error);

bool schema_is_latest(int64_t version);
