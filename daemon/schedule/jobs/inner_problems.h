/* A search can time a problem's rewrites only when their inner problems have entries. This module
 * has those tuned before a job is queued, at the job's own priority, as any client would.
 *
 * An inner problem that cannot be tuned does not fail the job. The job's entry then does not count
 * the rewrites as searched, so it is outdated and the backlog extends it later.
 *
 * The job owns its `struct inner_problems`, which holds the inner problems' slots. Everything runs
 * on the loop's thread. */
#pragma once

#include "daemon/schedule/jobs/job.h"

/* Says whether the job can be queued. If not, it asks for what is missing with the job's present
 * priority, placement and effort, and calls `on_ready` when that has ended. Call it again whenever
 * one of those changes. */
bool inner_problems_prepare(struct job *job, void (*on_ready)(struct job *job));

/* Gives the run copies of the inner problems' entries, and says whether any is missing. */
void inner_problems_pass_on(const struct job *job, struct job_run *run);

/* Withdraws the job's requests, and frees what it holds. */
void inner_problems_free(struct job *job);

/* Returns how many jobs are in no queue because they wait for their inner problems. */
size_t inner_problems_count_waiting(void);
