/* The clients' connections together. When they are too many, or hold too many bytes, one is closed,
 * and it is always of the user who has the most. */
#ifndef DAEMON_SERVE_SOCKET_CONNECTION_LIMITS_H
#define DAEMON_SERVE_SOCKET_CONNECTION_LIMITS_H

#include "daemon/serve/socket/connection.h"

/* Takes all the descriptors that the daemon may have. */
void connection_limits_start(void);

/* The connection to close, with what to tell it; NULL while all is within the limits. */
struct connection *connection_limits_find_excess(struct connection *connections,
                                                 struct error *error);

#endif
