/* The library folders that administrators add while the daemon runs. The database keeps them. */
#pragma once

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void library_folders_begin(struct connection *connection, Pretune__Request *request);

/* Has the registry told what the folders hold now. */
void library_folders_review(void);
