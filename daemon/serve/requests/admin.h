/* The requests that read or change the cache as a whole: stats, list, missed, digest, export and
 * clear. */
#pragma once

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void admin_begin(struct connection *connection, Pretune__Request *request);
