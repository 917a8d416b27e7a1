/* One job as its workers see it: what they are told, and what their result does to the entry. */
#pragma once

#include "daemon/cache/index.h"
#include "daemon/policy/hit_check.h"
#include "daemon/schedule/gpus/gpu_queue.h"
#include "daemon/schedule/jobs/job_history.h"
#include "daemon/schedule/workers/process.h"

/* What a job had measured before it was interrupted. */
struct saved_progress {
    struct candidates candidates;
    bool rotating; /* the mode in which they were timed */
};

struct job_run {
    struct slot *slot;
    struct gpu_queue *gpu_queue;
    const Pretune__LibrarySet *libraries;
    struct requirements requirements; /* borrows from the job's */
    enum priority priority;
    struct saved_progress *progress; /* the job's */
    struct candidates hints;
    Pretune__Entry *topology; /* the candidates of a dynamic problem at other sizes, or NULL */

    /* Called once, perhaps at once. The error is STATUS_PENDING if the job has been
     * interrupted. Without one, the result is set. */
    void (*done)(struct job_run *job_run, const struct error *error);
    Pretune__Environment *environment;
    Pretune__Entry *entry;
    Pretune__Engines *engines;

    /* Of the result. It is a revision of the entry that the search began with, unless this is 0. */
    uint32_t revision;
    uint32_t generation;
    int64_t created_unix_ms;

    Pretune__Effort least_effort; /* of the result: that of the entry which it extends */
    bool stays_noisy;             /* it builds on that entry's noisy times */
    bool rotating;                /* the mode of every time in the result */
    struct candidates retried;    /* of that entry, which the search is to try again */

    struct job_history history;
    bool plans_only; /* the ranking is there, and only plans for the exact graph are missing */
    double started_us;
};

/* The effort with which a job for those needs searches. `entry` may be NULL. */
Pretune__Effort job_run_effort(const struct requirements *requirements, enum priority priority,
                               const Pretune__Entry *entry);

/* After everything up to `done` is set. */
void job_run_begin(struct job_run *job_run);
void job_run_free(struct job_run *job_run);

void job_run_send(struct job_run *job_run, struct process *worker);

/* False if the report is not the kind of result that the job asks for. */
bool job_run_take_result(struct job_run *job_run, const Pretune__Report *report);

/* What the slot's entry becomes. NULL if only plans were built, and the entry has gone. */
Pretune__Entry *job_run_merge(const struct job_run *job_run);
