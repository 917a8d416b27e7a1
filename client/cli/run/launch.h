/* This module sets up what a program needs to run with the preload, for `pretune run` and `pretune
 * env`. It finds or starts a daemon, creates the files of --lock, --record and --trace, and lists
 * the environment variables through which the preload learns of them. It sets no variable
 * itself. */
#pragma once

#include "client/cli/base/options.h"

#define MAX_VARIABLES 16

/* It owns its clients and the variables' values. The clients' idle connections keep a daemon that
 * was started on demand alive. */
struct launch {
    const struct options *options;
    pretune_client *daemon; /* the one that the program is given; NULL if there is none */
    /* The user's own daemon, which run.c starts if the program asks for it because the first daemon
     * cannot tune for it. NULL until then. */
    pretune_client *own_daemon;
    size_t variable_count;
    struct variable {
        const char *name;
        char *value;
    } variables[MAX_VARIABLES];
};

/* `run_folder` is the temporary folder of `pretune run`, or NULL. Having no daemon is a warning,
 * not a failure. The caller calls launch_free() whatever the result. */
bool launch_prepare(struct launch *launch, const struct options *options, const char *run_folder,
                    struct error *error);
void launch_free(struct launch *launch);
