/* This module removes rows of the database that have failed their checksums and that the daemon can
 * do without: unpinned entries, stored plans, kernel caches and lifts. Each removal is recorded
 * among the database's losses. A reader that finds a damaged entry, plan or kernel cache only notes
 * it, as daemon/db/tables/damage.h describes. This module then has the writer remove the row, and
 * refreshes the index.
 *
 * One removal runs at a time. Call these functions on the loop, once the database is open. */
#pragma once

/* Removes what has been noted so far, and from now on whatever is noted. */
void damage_removal_start(void);

/* Checks the whole table of lifts, and removes its damaged rows. Call it once, at the start. It
 * returns at once, and db_tasks_drain() waits for the result. */
void damage_removal_check_lifts(void);
