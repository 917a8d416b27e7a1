/* Tuning jobs. A key has at most one search, which all who want it share. An errand, which lists
 * engines or measures one choice, has a job to itself and changes no entry.
 *
 * Background jobs give way to programs, and exhaustive ones to clients that wait. A job that has
 * been interrupted goes back into its queue with what it has measured. */
#pragma once

#include "daemon/cache/index.h"
#include "daemon/policy/hit_check.h"
#include "daemon/schedule/gpus/placement.h"

/* One request's interest in a slot being tuned. */
struct job_waiter;

/* An errand's result, which is only borrowed. */
struct one_off_result {
    const Pretune__Entry *entry;
    const Pretune__Engines *engines;
};

/* With no error after a search, the slot's entry is what one for the want's needs has left. */
typedef void job_done(void *context, struct one_off_result result, const struct error *error);

/* The slot must be loaded. `done` is called later, never at once, and ends the want. */
struct job_waiter *scheduler_request(struct slot *slot, const struct placement *placement,
                                     const struct requirements *requirements,
                                     enum priority priority, job_done *done, void *context);

/* Ends the caller's part in a search, and `done` is not called. A job that nobody else wants is
 * dropped, or goes on as background work if it has started. */
void scheduler_cancel(struct job_waiter *waiter);

bool scheduler_has_started(const struct job_waiter *waiter);

/* The candidates that the want's job need not try again, in an entry that the caller frees. */
Pretune__Entry *scheduler_read_progress(const struct job_waiter *waiter);

/* For a want that is made again: gives its job that progress, which may be NULL, and its age. */
void scheduler_resume(struct job_waiter *waiter, const Pretune__Entry *progress, int64_t since_ms);

/* The watcher is called after each search that has ended without an error. */
typedef void scheduler_watcher(struct slot *slot, const struct placement *placement,
                               const struct requirements *requirements);
void scheduler_watch(scheduler_watcher *given);

/* Jobs that wait for a vacant GPU do not count. */
bool scheduler_has_jobs(void);
void scheduler_read_stats(Pretune__Stats *stats);

/* Ends every worker and starts no more jobs. */
void scheduler_stop(void);
