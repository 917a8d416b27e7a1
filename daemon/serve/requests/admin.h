/* The requests that read or change the cache as a whole: stats, list, missed, digest, export and
 * clear. */
#ifndef DAEMON_SERVE_REQUESTS_ADMIN_H
#define DAEMON_SERVE_REQUESTS_ADMIN_H

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void admin_begin(struct connection *connection, Pretune__Request *request);

#endif
