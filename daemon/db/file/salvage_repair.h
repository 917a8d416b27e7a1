/* The second step of a salvage. It replaces damaged rows by their copies, removes the rest of them,
 * and records what is lost. Call these inside a transaction. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* For a database that salvage_read() has filled and that has since been migrated, with triggers and
 * foreign keys off. Returns how many entries are left. If the old file had no checksums, its
 * entries are checked as a bundle's are. */
uint64_t salvage_repair(struct db *db, bool had_checksums);

/* After that, with triggers on. */
void salvage_renew_copies(struct db *db);
