/* The database's format: whose a file is, which version it has, and migrating it. */
#pragma once

#include "daemon/db/sqlite/db.h"

#define SCHEMA_LATEST INT64_MAX

/* A file that is not ours, or is from a newer version, is STATUS_BAD_VERSION. A new one has 0. */
bool schema_read_version(struct db *db, int64_t *version, struct error *error);

/* Connects to the file, and creates it or migrates it up to that version. One that is refused is
 * left as it is. It fails with db->damaged if the schema, an environment, a ban or a pinned entry
 * is damaged. The db needs db_close() whatever the result. */
bool schema_open(struct db *db, const char *path, int64_t version, struct error *error);

/* Takes a database that schema_open() has opened further, up to that version. */
bool schema_migrate(struct db *db, int64_t version, struct error *error);

bool schema_is_latest(int64_t version);
