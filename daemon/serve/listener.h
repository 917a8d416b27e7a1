/* The listener is the daemon's listening Unix socket, of which there is one. It accepts clients,
 * and has their requests passed to daemon/serve/router.h. It runs on the loop's thread. */
#pragma once

#include "proto/base/error.h"

/* Listens at `path`, and replaces a socket that a dead daemon left there. The caller must hold the
 * path's lock. */
bool listener_start(const char *path, struct error *error);

/* Listens on a socket that systemd has made, and whose file outlives the daemon. */
bool listener_adopt(int fd, struct error *error);

/* Closes the socket and every connection. It removes the file that listener_start() made. */
void listener_stop(void);
