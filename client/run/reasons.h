/* Telling the daemon why the preload has stepped aside and what time it has gained, for its
 * statistics. */
#pragma once

#include "client/lib/client.h"
#include "client/run/run_counters.h"

#define REASONS_INTERVAL_MS 5000

/* Sends the counts that have not been sent, if there are any, and awaits no response. After a
 * failure they are still to be sent. One caller at a time. */
bool reasons_tell(struct run_counters *counters, pretune_client *daemon, struct error *error);
