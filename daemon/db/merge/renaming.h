/* This module finishes a migration that has given some `graph` problems a named type. It moves all
 * that is stored for the problems in the table `graphs_to_rename` to their present keys: entries
 * with their plans, pins and hits, bans, lifts, and rows of the backlog. It keeps no state. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Call it outside a transaction, on a database of the latest format that no other daemon is using.
 * It commits in parts, and the next call goes on where an interrupted one has stopped. */
bool renaming_finish(struct db *db, struct error *error);
