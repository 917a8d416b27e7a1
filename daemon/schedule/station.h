/* A GPU and a library set, with the worker that serves them. The worker starts when there is a job,
 * is replaced when a candidate takes it down, and ends when idle. */
#ifndef DAEMON_SCHEDULE_STATION_H
#define DAEMON_SCHEDULE_STATION_H

#include "daemon/cache/coverage.h"
#include "daemon/cache/index.h"
#include "daemon/schedule/inventory.h"
#include "proto/libraries.h"

struct station;

/* Stations live as long as the daemon. The libraries must be trusted: a worker will load them. */
struct station *station_for(const struct device *device, const Pretune__LibrarySet *libraries);
const struct device *station_device(const struct station *station);

/* The limit for a request that gives none, and the least that a search allows. */
uint64_t station_default_workspace(const struct device *device);

/* Owns `entry`, which is NULL after a failure. */
typedef void station_done(void *context, Pretune__Entry *entry, const struct error *error);

/* Searches for the slot's problem, building on its entry. The station must be idle, and the slot
 * and the needs held until `done`, which may be called at once. */
void station_search(struct station *station, struct slot *slot, const struct needs *needs,
                    station_done *done, void *context);

#endif
