/* The requests with which a program says that it is coming to some GPUs, is on them, or has left.
 */
#ifndef DAEMON_SERVE_REQUESTS_ARRIVAL_H
#define DAEMON_SERVE_REQUESTS_ARRIVAL_H

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void arrival_begin(struct connection *connection, Pretune__Request *request);

#endif
