/* The requests that read or change the cache as a whole: stats, list, missed, digest, export and
 * clear. */
#ifndef DAEMON_SERVE_UPKEEP_H
#define DAEMON_SERVE_UPKEEP_H

#include "daemon/serve/connection.h"

/* Takes the request. */
void upkeep_begin(struct connection *connection, Pretune__Request *request);

#endif
