/* The part of a salvage that keeps a ban in force when neither its row nor its copy is intact. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Bans whatever the index and the temporary table `damaged_bans` still name, unless an intact ban
 * accounts for it. Each such ban is recorded as a loss, and so is each that cannot be made. */
void salvage_rebuild_bans(struct db *db);
