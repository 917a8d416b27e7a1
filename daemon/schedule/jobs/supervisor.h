/* A worker's place on a lane. The worker starts when there is a job, is replaced when a candidate
 * takes it down, and ends when idle. */
#ifndef DAEMON_SCHEDULE_JOBS_SUPERVISOR_H
#define DAEMON_SCHEDULE_JOBS_SUPERVISOR_H

#include "daemon/schedule/jobs/job_run.h"

/* Gives it to a station of its lane. Its libraries must be trusted: a worker will load them. */
void station_assign(struct assignment *assignment);

/* Ends the worker of the first assignment on the lane that `gives_way` picks. That assignment is
 * then done, with STATUS_PENDING. False if there is none. */
typedef bool station_test(const struct assignment *assignment, const void *context);
bool station_interrupt(struct lane *lane, station_test *gives_way, const void *context);

/* Ends the workers that have no job: all of them, or those whose last was background work. */
void station_retire_idle(struct lane *lane, bool only_background);

/* Whether a worker is being ended, or is about to be interrupted for a program. */
bool station_is_vacating(const struct lane *lane);

#endif
