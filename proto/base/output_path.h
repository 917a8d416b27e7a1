/* This module checks a file that a user names as an output, before it is emptied, appended to or
 * replaced, so that a slip on the command line cannot destroy a database. It keeps no state. */
#pragma once

#include "proto/base/error.h"

/* Fails with STATUS_INVALID if `path` leads, through any links, to an SQLite database or to one of
 * the files beside it (-wal, -shm, -journal, -peers and .lock), whether or not that file exists
 * yet. It also fails for a file that it cannot read. It changes nothing, and allocates nothing. */
bool output_path_check(const char *path, struct error *error);
