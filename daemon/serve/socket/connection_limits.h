/* This module limits the number of connections, and the bytes in their buffers. When either is over
 * its limit, it chooses a connection to close. That is always one of the user who has the most, so
 * that no user can lock the others out. Call it on the loop's thread. */
#pragma once

#include "daemon/serve/socket/connection.h"

/* Raises the process's limit on descriptors as far as is useful and allowed, and derives the limit
 * on connections from it. */
void connection_limits_start(void);

/* Returns the connection to close, and sets `error` to what it is to be told. It returns NULL while
 * all is within the limits. */
struct connection *connection_limits_find_excess(struct connection *connections,
                                                 struct error *error);
