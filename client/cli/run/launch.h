/* What `pretune run` and `pretune env` set up for a program: a daemon, files and variables. */
#pragma once

#include "client/cli/base/cli.h"

#define MAX_VARIABLES 16

struct launch {
    const struct options *options;
    /* Their idle connections keep a daemon that was started on demand alive. Each may be NULL. */
    pretune_client *daemon;
    pretune_client *own_daemon;
    size_t variable_count;
    struct variable {
        const char *name;
        char *value;
    } variables[MAX_VARIABLES];
};

/* `run_folder` may be NULL. Having no daemon is a warning, not a failure. The launch needs
 * launch_free() whatever the result. */
bool launch_prepare(struct launch *launch, const struct options *options, const char *run_folder,
                    struct error *error);
void launch_free(struct launch *launch);

/* ---- own_daemon.c ---- */

/* A client of the daemon at the socket, or NULL if none answers there. */
pretune_client *own_daemon_find(const char *socket_path, struct error *error);

/* The same, but starts one if need be. However many try at once, one starts. `socket_path` is NULL
 * for the user's. */
pretune_client *own_daemon_start(const struct options *options, const char *socket_path,
                                 struct error *error);

/* Starts another in the place of one that has gone or is stopping, if that is ours to do. */
bool own_daemon_revive(const struct options *options, const pretune_client *daemon);
