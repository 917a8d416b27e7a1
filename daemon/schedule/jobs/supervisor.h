/* A supervisor looks after one worker process on one GPU. It starts the worker when it is given a
 * job's run, follows its reports, replaces it when a candidate takes it down, and ends it when it
 * has been idle for a while. A candidate that has caused two faults is banned here.
 *
 * A supervisor has at most one run and one worker at a time. It belongs to a gpu_queue and is
 * reused, never freed. Everything here runs on the loop's thread. */
#pragma once

#include "daemon/schedule/jobs/job_run.h"

/* Has a free supervisor of the run's GPU carry it out, and then call its `done`. The run's
 * libraries must be trusted, since a worker will load them. */
void supervisor_assign(struct job_run *run);

typedef bool supervisor_test(const struct job_run *run, const void *context);

/* Finds the first run on the GPU for which `gives_way` is true, and kills its worker. That run is
 * then done, with STATUS_PENDING. It returns false if there is no such run. */
bool supervisor_interrupt(struct gpu_queue *gpu_queue, supervisor_test *gives_way,
                          const void *context);

/* Ends the workers that have no job: all of them, or those whose last was background work. */
void supervisor_retire_idle(struct gpu_queue *gpu_queue, bool only_background);

/* Says whether the GPU has a worker that is being ended, or that has background work and so is
 * about to be interrupted for a program. */
bool supervisor_is_vacating(const struct gpu_queue *gpu_queue);
