/* This module takes a job that has been given a GPU through to its stored result. The steps
 * run on the loop's thread, apart from reading the hints:
 *
 *   1. Claim the tier's lease on the problem. If another node has it, give the GPU back, wait for
 *      that node, fetch its result, and end.
 *   2. Read from the database the hints that the search can use.
 *   3. Have a supervisor run the job in a worker, and give the GPU back.
 *   4. Merge the result into the slot's entry, and store it.
 *   5. Publish the entry to the tier.
 *
 * Without a tier, steps 1 and 5 do nothing. A one-off job takes no lease, and ends after step 3. */
#pragma once

#include "daemon/schedule/jobs/job.h"

/* Begins the steps. Unless the daemon stops, they end in job->done(), perhaps at once. */
void job_steps_start(struct job *job, struct gpu_queue *gpu_queue);

/* Ends the job's lease, if it has one. */
void job_steps_release_lease(struct job *job);

/* Counts the times that a job has got past step 1. */
uint64_t job_steps_count_started(void);
