/* This module lets a command read a cache that no running daemon has: the user's database, that of
 * --db, or the bundles of --bundle. It starts a passive daemon for that one command, so that a
 * cache is read and checked in the same way wherever it is.
 *
 * The daemon's socket, and the database that holds the bundles, are in a temporary folder. A child
 * process stops the daemon and removes the folder once this process has ended, by whatever cause.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "client/cli/base/options.h"

/* The caller starts it as all zeros, and calls temporary_daemon_end() after a failure too. */
struct temporary_daemon {
    char folder[PATH_MAX];
    char socket_path[PATH_MAX];
    pretune_client *client; /* its open connection keeps the daemon from ending as idle */
    pid_t remover;
    int remover_pipe; /* closing it tells the remover to act */
};

/* Points options->socket_path at a daemon that has the cache which the options name, and starts one
 * only if none is running. The options then point into `daemon`. */
bool temporary_daemon_provide(struct temporary_daemon *daemon, struct options *options,
                              struct error *error);

/* Returns once the daemon, if one was started, has ended. */
void temporary_daemon_end(struct temporary_daemon *daemon);
