/* The listening socket. */
#pragma once

#include "proto/base/error.h"

/* Replaces a socket that a dead daemon left; the caller holds the path's lock. */
bool listener_start(const char *path, struct error *error);

/* Takes a socket that systemd has made, and that outlives the daemon. */
bool listener_adopt(int fd, struct error *error);

/* Removes a socket of its own making, and closes every connection. */
void listener_stop(void);
