/* Who is at the other end of a connection, as the kernel saw them when they connected. */
#pragma once

#include <sys/types.h>

#include "proto/base/error.h"

bool credentials_read_uid(int fd, uid_t *uid);

/* Root, the daemon's own user, or one of the admin group. `what` is such as "importing". */
bool credentials_are_admin(int fd, const char *what, struct error *error);
