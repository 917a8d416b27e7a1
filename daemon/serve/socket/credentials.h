/* This module asks the kernel who is at the other end of a client's socket. The answer is the user
 * and the groups that the client had when it connected. Call it on the loop's thread. */
#pragma once

#include <sys/socket.h>

#include "daemon/base/channel.h"

bool credentials_read(const struct channel *channel, struct ucred *peer);

/* Says whether the client is root, the daemon's own user, or in the admin group. `what` names its
 * request for the error, such as "importing". */
bool credentials_are_admin(const struct channel *channel, const char *what, struct error *error);
