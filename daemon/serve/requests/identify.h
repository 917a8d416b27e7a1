/* Says which model a GPU of this node is. */
#pragma once

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void identify_begin(struct connection *connection, Pretune__Request *request);
