/* The scheduler is where the rest of the daemon asks for work on a GPU. It turns each request into
 * a waiter on a job, and calls the waiter when the job has ended.
 *
 * A job is either a search or a one-off job. A key has at most one search at a time, which all its
 * waiters share, and whose result becomes the key's entry. A one-off job lists engines, measures
 * one choice or builds one plan. It has a single waiter and changes no entry.
 *
 * Background jobs give way to programs, and exhaustive searches to clients that wait. An
 * interrupted job goes back into its queue with what it has measured.
 *
 * The scheduler owns the jobs and the waiters, and runs on the loop's thread. job.h lists the
 * modules that a job passes through. */
#pragma once

#include "daemon/cache/index.h"
#include "daemon/policy/requirements.h"
#include "daemon/schedule/gpus/placement.h"

/* One request that waits for a job. */
struct job_waiter;

/* The result of a one-off job, which is only borrowed. It is all NULL after a search. */
struct one_off_result {
    const Pretune__Entry *entry;
    const Pretune__Engines *engines;
};

/* Tells a waiter that its job has ended. After a search without an error, the slot's entry is the
 * result of a search that met the waiter's requirements. */
typedef void job_done(void *context, struct one_off_result result, const struct error *error);

/* Asks for a job on a loaded slot, and copies the placement and the requirements. `done` is called
 * later, never at once, and the waiter is freed when it returns. */
struct job_waiter *scheduler_request(struct slot *slot, const struct placement *placement,
                                     const struct requirements *requirements,
                                     enum priority priority, job_done *done, void *context);

/* Frees the waiter of a search, whose `done` is not called. A job with no waiter left is dropped,
 * or goes on as background work if it has started. */
void scheduler_cancel(struct job_waiter *waiter);

bool scheduler_has_started(const struct job_waiter *waiter);

/* Returns the candidates that the waiter's job need not try again, in an entry that the caller
 * frees. */
Pretune__Entry *scheduler_read_progress(const struct job_waiter *waiter);

/* Carries an earlier job's age and progress over to the waiter's job. `progress` is copied, and may
 * be NULL. It is ignored if the job has started or has progress of its own. */
void scheduler_resume(struct job_waiter *waiter, const Pretune__Entry *progress, int64_t since_ms);

/* The watcher is called after each search that has ended without an error. */
typedef void scheduler_watcher(struct slot *slot, const struct placement *placement,
                               const struct requirements *requirements);
void scheduler_watch(scheduler_watcher *given);

/* Says whether there is work to stay alive for. Background jobs that programs keep off the GPUs do
 * not count. */
bool scheduler_has_jobs(void);

/* Fills in the figures of jobs and workers, and the list of jobs, which `stats` then owns. */
void scheduler_read_stats(Pretune__Stats *stats);

/* Ends every worker and starts no more jobs. */
void scheduler_stop(void);
