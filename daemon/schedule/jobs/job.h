/* A job is one piece of work for a worker: a search for one key, or a one-off job. This header has
 * only the struct, which four modules share on the loop's thread:
 *
 *   scheduler.c        makes the job, keeps the requests that wait for it, and frees it
 *   inner_problems.c   has the inner problems of its rewrites tuned
 *   job_queue.c        holds it until a GPU takes it
 *   job_steps.c        runs it there, and stores its result */
#pragma once

#include "daemon/db/db_tasks.h"
#include "daemon/schedule/gpus/placement.h"
#include "daemon/schedule/jobs/job_run.h"
#include "daemon/tier/sync.h"

struct job {
    struct slot *slot; /* held as long as the job lives */
    struct job_waiter *waiters;
    int64_t since_ms; /* when it was first asked for */

    /* These follow the most urgent waiter until the job starts. */
    struct placement placement;
    struct requirements requirements;
    enum priority priority;

    /* The queue calls this when it has taken the job out for a GPU. */
    void (*start)(struct job *job, struct gpu_queue *gpu_queue);
    /* This is called when the last step has ended. STATUS_PENDING means that it was interrupted. */
    void (*done)(struct job *job, const struct error *error);

    bool queued;
    bool started;
    bool is_too_long;              /* it is exhaustive, and a client waits for a quick search */
    struct inner_problems *inners; /* NULL until it is asked to measure */
    struct saved_progress progress;
    struct job_resources resources;
    struct job_run run;
    struct db_task hints_task;
    Pretune__Entry *made; /* its result without the candidates and plans, or NULL */
    struct lease *lease;
    struct lease_watch lease_watch;
    struct sync_waiter tier_waiter;
    struct job *prev, *next;   /* in its queue */
    struct job *older, *newer; /* among all jobs */
};
