/* A worker's place on a lane. The worker starts when there is a job, is replaced when a candidate
 * takes it down, and ends when idle. */
#pragma once

#include "daemon/schedule/jobs/job_run.h"

/* Gives it to a station of its lane. Its libraries must be trusted: a worker will load them. */
void supervisor_assign(struct job_run *job_run);

/* Ends the worker of the first assignment on the lane that `gives_way` picks. That assignment is
 * then done, with STATUS_PENDING. False if there is none. */
typedef bool supervisor_test(const struct job_run *job_run, const void *context);
bool supervisor_interrupt(struct gpu_queue *gpu_queue, supervisor_test *gives_way,
                          const void *context);

/* Ends the workers that have no job: all of them, or those whose last was background work. */
void supervisor_retire_idle(struct gpu_queue *gpu_queue, bool only_background);

/* Whether a worker is being ended, or is about to be interrupted for a program. */
bool supervisor_is_vacating(const struct gpu_queue *gpu_queue);
