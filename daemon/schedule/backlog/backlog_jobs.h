/* Working through the backlog. Its first rows for each GPU and user are asked of the scheduler as
 * background work, and are read again whenever the table has changed. A row goes when its job has
 * ended, and until then it keeps the job's progress. Of the daemons that share the database, only
 * the one that has claimed a row works on it. */
#pragma once

#include "proto/pretune.pb-c.h"

void backlog_jobs_start(void);

/* After rows have been deleted by other means than backlog.h. */
void backlog_jobs_read_again(void);

/* After another daemon has changed the table. It is read again within a second. */
void backlog_jobs_note_change(void);

/* Adds the rows that have no job yet to the pending and the held jobs. `stats` has the scheduler's
 * figures and the backlog's. */
void backlog_jobs_add_stats(Pretune__Stats *stats);

/* Stores the jobs' progress. Call it before the scheduler stops. */
void backlog_jobs_stop(void);
