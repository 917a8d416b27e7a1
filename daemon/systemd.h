/* This module is the daemon's interface to systemd. It takes over the socket of a socket unit,
 * reports the daemon's state, and sends the watchdog's keep-alive messages. If systemd has not
 * started the daemon, the functions have no effect. Call them on the loop. */
#pragma once

#include <systemd/sd-daemon.h>

#include "proto/base/error.h"

/* Sets `*path` to the interned path of the listening socket that systemd has passed as descriptor
 * SD_LISTEN_FDS_START, and leaves it alone if there is none. Fails if systemd has passed anything
 * but one Unix stream socket with a path. Call it before any other process is started, since it
 * also keeps child processes from inheriting the socket. */
bool systemd_take_socket(const char **path, struct error *error);

/* Reports that a start or a reload has ended, with a text for `systemctl status`. The first call
 * also starts the keep-alive messages. Sending one earlier would arm the watchdog during a start,
 * which may be long. */
void systemd_ready(const char *status);
void systemd_reloading(void);
void systemd_stopping(void);
