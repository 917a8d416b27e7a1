/* This module removes the rows that have failed their checksums and can be made again. */
#pragma once

/* Call it on the loop, once the database is open. Nothing is removed before. */
void damage_removal_start(void);

/* Has the damaged rows of lifts removed and named among the losses, which db_tasks_drain() waits
 * for. */
void damage_removal_check_lifts(void);
