/* An import's pieces, which gather in a file with no name beside the database. */
#ifndef DAEMON_SERVE_REQUESTS_UPLOAD_H
#define DAEMON_SERVE_REQUESTS_UPLOAD_H

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void upload_take(struct connection *connection, Pretune__Request *request);

#endif
