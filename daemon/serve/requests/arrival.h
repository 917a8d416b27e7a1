/* The requests with which a program says that it is coming to some GPUs, is on them, or has left.
 */
#pragma once

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void arrival_begin(struct connection *connection, Pretune__Request *request);
