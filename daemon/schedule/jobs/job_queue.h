/* These are the queues in which jobs wait for a GPU, and the choice of which job starts where.
 *
 * Each user has a queue for each priority. A GPU takes a job of the highest priority that has one
 * for it, and serves the users of that priority in rotation. A background job starts only on a GPU
 * that no program uses. This module also interrupts the running jobs that have to give way.
 *
 * The queues only borrow their jobs. Everything here runs on the loop's thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct job;

/* Queues the job, whose start() is called later. Its placement, priority and effort must not change
 * while it is queued. */
void job_queue_add(struct job *job);
void job_queue_remove(struct job *job);

/* Has the loop check, on its next iteration, which jobs can start and which have to give way. So a
 * job that fails at once never calls back into whoever asked for it. */
void job_queue_dispatch_soon(void);

/* Counts the queued background jobs if programs keep them off a GPU and no job runs anywhere.
 * Otherwise it returns 0. */
size_t job_queue_count_held(void);

/* No job starts after this. */
void job_queue_stop(void);
bool job_queue_is_stopped(void);
