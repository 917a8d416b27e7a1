/* Keeping what a program has made of a miss, so that the next run is warm before anything is tuned:
 * the library's suggestions become a provisional entry, and a compiled plan is stored.
 *
 * A plan is GPU code, so this is taken only from a client with the daemon's uid. For any other, a
 * worker without a context asks the library and builds the plan itself. */
#pragma once

#include "daemon/serve/socket/connection.h"

/* Takes the request, which gets no response. */
void program_results_begin(struct connection *connection, Pretune__Request *request);
