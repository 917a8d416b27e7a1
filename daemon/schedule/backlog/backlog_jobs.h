/* This module works through the backlog. It reads the first rows for each GPU and user, asks the
 * scheduler for them as background jobs, and reads again whenever the table has changed.
 *
 * A row is deleted when its job has ended, and until then it keeps the job's progress, so that a
 * restart loses little. Of the daemons that share the database, only the one that has claimed a row
 * works on it. The module owns its copies of the rows and their claims, and runs on the loop's
 * thread. */
#pragma once

#include "proto/pretune.pb-c.h"

void backlog_jobs_start(void);

/* Has the table read again soon. Call it after deleting rows other than through backlog_queue.h. */
void backlog_jobs_read_again(void);

/* Records that another daemon has changed the table, which is then read again within a second. */
void backlog_jobs_note_change(void);

/* Adds the rows that have no job yet to the pending and the held jobs. `stats` must already have
 * the scheduler's figures and the backlog's. */
void backlog_jobs_add_stats(Pretune__Stats *stats);

/* Stores the jobs' progress, and takes no more rows. Call it before the scheduler stops. */
void backlog_jobs_stop(void);
