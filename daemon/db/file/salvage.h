/* Making a sound database of what can be read of a damaged one. What is lost on the way is logged,
 * and recorded in the new database. */
#pragma once

#include <limits.h>

#include "proto/base/error.h"

struct salvage {
    const char *path;
    bool is_ours; /* even if nothing in it says so any more */

    uint64_t entries; /* that were kept */
    char new_path[PATH_MAX];
    char aside_path[PATH_MAX];
};

/* Reads the whole file, and verifies its checksums. SQLite also calls it damaged when one read
 * fails. */
bool salvage_is_needed(const char *path);

/* Only reads the damaged file, which nothing may write meanwhile. One that is not known to be ours,
 * or is from a newer version, is STATUS_BAD_VERSION. */
bool salvage_copy(struct salvage *salvage, struct error *error);

/* After that, with no connection open: sets the damaged file aside, and puts the new in its place.
 */
bool salvage_swap(struct salvage *salvage, struct error *error);
