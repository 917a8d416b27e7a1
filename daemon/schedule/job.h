/* A job, as the scheduler's two halves share it: who wants it, and when and where it runs. */
#ifndef DAEMON_SCHEDULE_JOB_H
#define DAEMON_SCHEDULE_JOB_H

#include "daemon/cache/store.h"
#include "daemon/schedule/assignment.h"
#include "daemon/schedule/scheduler.h"

struct job {
    struct slot *slot;
    struct site site;
    struct needs needs;
    enum priority priority;
    struct want *wants;

    bool queued;
    bool started;
    struct demand demand;
    struct assignment assignment;
    struct task hints_task;
    struct job *prev, *next;
};

/* ---- dispatch.c ---- */

/* A job's site, priority and effort stay as they are while it is queued. */
void dispatch_enqueue(struct job *job);
void dispatch_dequeue(struct job *job);
void dispatch_soon(void);

/* The queued background jobs, if no GPU is at work. */
size_t dispatch_count_held(void);
uint64_t dispatch_count_started(void);
void dispatch_stop(void);

/* ---- scheduler.c ---- */

/* The job has left its lane. Its assignment has the result, unless there is an error. */
void scheduler_on_ended(struct job *job, const struct error *error);

#endif
