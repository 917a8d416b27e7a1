/* This module is the last part of check_database(). It opens the database read-only, and checks
 * that it is pretune's, of a format that this version reads, and undamaged. It also reports what
 * earlier damage has cost. It runs in that check's process, and frees nothing. */
#pragma once

#include "client/cli/doctor/diagnosis.h"

#define LOG_SUFFIX "-wal" /* of a database's write-ahead log */
#define FIX_MOVE_DATABASE "name another place with --db, or with db in the config"

void check_content(struct diagnosis *state, const char *path);
