/* An import's pieces, which gather in a file with no name beside the database. */
#pragma once

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void upload_take(struct connection *connection, Pretune__Request *request);
