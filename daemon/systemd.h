/* What systemd passes and is told. Without it, nothing here does anything. */
#pragma once

#include "proto/base/error.h"

struct passed_socket {
    int fd; /* -1 if none was passed */
    const char *path;
};

/* Before any other process is started, since this keeps the socket from them. */
bool systemd_take_socket(struct passed_socket *passed, struct error *error);

/* The first call starts feeding the watchdog, from the loop. Feeding it any earlier would set it
 * running during a long start. */
void systemd_ready(const char *status);
void systemd_reloading(void);
void systemd_stopping(void);
