/* A job, as the scheduler's two halves share it: who wants it, and when and where it runs. */
#pragma once

#include "daemon/db/db_tasks.h"
#include "daemon/schedule/jobs/job_run.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "daemon/tier/sync.h"

struct job {
    struct slot *slot;
    struct placement placement;
    struct requirements requirements;
    enum priority priority;
    struct job_waiter *waiters;

    bool queued;
    bool started;
    bool is_too_long; /* it is exhaustive, and a client waits for a quick search */
    struct saved_progress progress;
    struct job_resources resources;
    struct job_run job_run;
    struct db_task hints_task;
    Pretune__Entry *made; /* its result without the candidates and plans, or NULL */
    struct lease *lease;
    struct lease_watch lease_watch;
    struct sync_waiter tier_waiter;
    struct job *prev, *next;
};

/* ---- dispatch.c ---- */

/* A job's site, priority and effort stay as they are while it is queued. */
void dispatch_enqueue(struct job *job);
void dispatch_dequeue(struct job *job);
void dispatch_soon(void);

/* A job that has been given a lane does one of these. */
void dispatch_run(struct job *job);
void dispatch_leave(struct job *job);

/* The queued background jobs, if no GPU is at work. */
size_t dispatch_count_held(void);
uint64_t dispatch_count_started(void);
void dispatch_stop(void);

/* ---- fleet.c ---- */

/* The job has been given a lane. It runs, or leaves the lane and is concluded, now or later. */
void job_lease_claim(struct job *job);

/* A change_done() whose context is the job, which it concludes. */
void job_lease_publish(void *context, const struct error *error);
void job_lease_release(struct job *job);

/* ---- scheduler.c ---- */

/* The job has left its lane. Its assignment has the result, unless there is an error. */
void scheduler_on_ended(struct job *job, const struct error *error);

/* Ends the job. Those whom neither its error nor the slot's entry serves get another. */
void scheduler_conclude(struct job *job, const struct error *error);
