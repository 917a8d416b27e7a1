/* A run is one attempt at a job on one GPU, which lasts until there is a result, a failure or
 * an interruption. It may use several workers, one after another, if they crash. This module writes
 * the order that each of them gets, and turns the result into the slot's next entry.
 *
 * A run borrows its slot, libraries, requirements and progress from the job, and owns the rest. It
 * is used on the loop's thread. */
#pragma once

#include "daemon/cache/index.h"
#include "daemon/policy/requirements.h"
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
    struct candidates hints;         /* the winners of similar problems */
    Pretune__Entry *topology; /* the candidates of a dynamic problem at other sizes, or NULL */
    Pretune__Entry **inner_entries; /* of the inner problems of its rewrites */
    size_t inner_count;
    bool lacks_inner_entry;

    /* The supervisor calls this once, perhaps at once. The error is STATUS_PENDING if the job has
     * been interrupted. Without an error, `entry` or `engines` has the result. */
    void (*done)(struct job_run *run, const struct error *error);
    Pretune__Environment *environment;
    Pretune__Entry *entry;
    Pretune__Engines *engines;

    /* These go into the result. A `revision` above 0 means that it extends the entry that the
     * search began with. */
    uint32_t revision;
    uint32_t generation;
    int64_t created_unix_ms;

    Pretune__Effort least_effort; /* the effort of the entry that it builds on */
    bool stays_noisy;             /* it builds on that entry's noisy times */
    bool rotating;                /* the mode of every time in the result */
    struct candidates retried;    /* candidates of that entry to try again */

    struct job_history history;
    bool plans_only; /* the ranking is there, and only plans for the exact graph are missing */
    double started_us;
};

/* Returns the effort with which a job for these requirements searches. `entry` may be NULL. */
Pretune__Effort job_run_effort(const struct requirements *requirements, enum priority priority,
                               const Pretune__Entry *entry);

/* Works out what the run takes over from the slot's entry, and begins its history. The fields up to
 * `done` must be set. */
void job_run_begin(struct job_run *run);

/* Frees what the run owns, and leaves it all zeros. */
void job_run_free(struct job_run *run);

/* Sends the worker the order for what is left to do. */
void job_run_send(struct job_run *run, struct process *worker);

/* Copies the worker's result into `entry` or `engines`. It returns false if the report is not the
 * kind of result that the job asks for. */
bool job_run_take_result(struct job_run *run, const Pretune__Report *report);

/* Returns the slot's next entry, which the caller owns. It returns NULL if only plans were built
 * and the entry has gone since. */
Pretune__Entry *job_run_merge(const struct job_run *run);
