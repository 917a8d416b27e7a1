/* This module sends the daemon two things from a run's counters, for its statistics: the reasons
 * for which the preload has stepped aside, and the time that it has gained. `pretune run` does so
 * for all its processes, and a preload outside a run does so for itself. */
#pragma once

#include "client/lib/client.h"
#include "client/run/run_counters.h"

#define RUN_STATISTICS_INTERVAL_MS 5000

/* Sends the counts that have not been sent, if there are any, and awaits no response. After a
 * failure, the next call sends them. Only one thread at a time may call this for the same
 * counters. */
bool run_statistics_send(struct run_counters *counters, pretune_client *daemon,
                         struct error *error);
