/* This module is the second step of a salvage. It replaces damaged rows by their copies, removes
 * those that have none, and records what is lost. A ban of which neither the row nor the copy is
 * intact is rebuilt from its remains where possible, so that the candidate stays banned. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Repairs a database that salvage_read() has filled and that has since been migrated. Call it
 * inside a transaction, with triggers and foreign keys off. Returns how many entries are left. If
 * the old file had no checksums, its entries are validated as a bundle's are. */
uint64_t salvage_repair(struct db *db, bool had_checksums);
