/* The clients' connections together. When they are too many, or hold too many bytes, one is closed,
 * and it is always of the user who has the most. */
#pragma once

#include "daemon/serve/socket/connection.h"

/* Takes all the descriptors that the daemon may have. */
void connection_limits_start(void);

/* The connection to close, with what to tell it; NULL while all is within the limits. */
struct connection *connection_limits_find_excess(struct connection *connections,
                                                 struct error *error);
