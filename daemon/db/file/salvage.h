/* This module salvages a damaged database: it makes a new, intact file of all that can still be
 * read. salvage_read.h copies the rows, and salvage_repair.h repairs them. What is lost on the way
 * is logged, and recorded in the new database.
 *
 * It never writes the damaged file, which file_swap.h swaps for the new one. Its functions block,
 * and use connections of their own on the calling thread. */
#pragma once

#include <limits.h>

#include "proto/base/error.h"

struct salvage {
    const char *path;
    bool is_ours; /* a daemon has used the file, even if nothing in it says so any more */

    uint64_t entries; /* how many were saved */
    char new_path[PATH_MAX];
    char aside_path[PATH_MAX];
};

/* Reads the whole file, verifies its checksums, and returns true if it is damaged. An error from
 * SQLite alone does not prove that, since SQLite also reports damage when a single read fails. */
bool salvage_is_needed(const char *path);

/* Makes the new file, and sets `new_path` and `entries`. Nothing may write the damaged file
 * meanwhile. After a failure no new file is left. If the damaged one is not known to be ours, or is
 * from a newer version, the error is STATUS_BAD_VERSION. */
bool salvage_copy(struct salvage *salvage, struct error *error);
