/* This module starts a daemon on demand, under the user's own account. The user's other runs share
 * that daemon. It has a session of its own, logs to SOCKET.log, and ends by itself after ten idle
 * minutes, so nothing here stops it.
 *
 * A daemon with another database than --db names is passed over. The daemon for that database then
 * has a socket beside the user's, which is named after it.
 *
 * A lock on the file SOCKET.start makes runs that try at once start only one daemon. The functions
 * block while they wait for it. */
#pragma once

#include "client/cli/base/options.h"

/* Returns a client of the daemon at the socket, which the caller closes, or NULL if none answers
 * there. A NULL path means libpretune's default sockets. */
pretune_client *own_daemon_find(const char *socket_path, struct error *error);

/* Returns a client like own_daemon_find(), but of a daemon that has the database of --db, if that
 * is given. */
pretune_client *own_daemon_find_for(const struct options *options, const char *socket_path,
                                    struct error *error);

/* Starts pretuned at a socket that nobody else uses, with further flags that end with NULL, and
 * returns a client of it. */
pretune_client *own_daemon_spawn(const char *socket_path, const char *const *flags,
                                 struct error *error);

/* Waits until the daemon at the socket has closed its database and ended. Returns false if it is
 * still there after 15 s. */
bool own_daemon_await_end(const char *socket_path);

/* Returns a client like own_daemon_find_for(), but first starts a daemon if there is none. A NULL
 * path means the user's own socket. */
pretune_client *own_daemon_start(const struct options *options, const char *socket_path,
                                 struct error *error);

/* Starts a daemon in the place of one that has gone or is stopping, and says whether one answers
 * now. It does nothing under --no-daemon, or for the system's daemon. */
bool own_daemon_revive(const struct options *options, const pretune_client *daemon);
