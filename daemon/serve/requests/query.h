/* A query's way from its problems to their answers. */
#pragma once

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void query_begin(struct connection *connection, Pretune__Request *request);

bool query_is_silent(const Pretune__Query *asked);
