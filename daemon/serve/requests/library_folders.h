/* The library folders that administrators add while the daemon runs. The database keeps them. */
#ifndef DAEMON_SERVE_REQUESTS_LIBRARY_FOLDERS_H
#define DAEMON_SERVE_REQUESTS_LIBRARY_FOLDERS_H

#include "daemon/serve/socket/connection.h"

/* Takes the request. */
void library_folders_begin(struct connection *connection, Pretune__Request *request);

/* Has the registry told what the folders hold now. */
void library_folders_review(void);

#endif
