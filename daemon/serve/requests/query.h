/* A query's way from its problems to their answers. */
#ifndef DAEMON_SERVE_REQUESTS_QUERY_H
#define DAEMON_SERVE_REQUESTS_QUERY_H

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void query_begin(struct connection *connection, Pretune__Request *request);

bool query_is_silent(const Pretune__Query *asked);

#endif
