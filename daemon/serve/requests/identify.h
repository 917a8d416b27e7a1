/* Says which model a GPU of this node is. */
#ifndef DAEMON_SERVE_REQUESTS_IDENTIFY_H
#define DAEMON_SERVE_REQUESTS_IDENTIFY_H

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void identify_begin(struct connection *connection, Pretune__Request *request);

#endif
