/* A worker's place on a lane. The worker starts when there is a job, is replaced when a candidate
 * takes it down, and ends when idle. */
#ifndef DAEMON_SCHEDULE_STATION_H
#define DAEMON_SCHEDULE_STATION_H

#include "daemon/schedule/assignment.h"

/* Gives it to a station of its lane. Its libraries must be trusted: a worker will load them. */
void station_assign(struct assignment *assignment);

#endif
