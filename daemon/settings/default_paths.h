/* This module says where the daemon's files are if no setting names them. A daemon that runs as
 * root or as the service account uses the system's paths. Any other uses paths of its user's own.
 * `on_demand` is invocation.is_on_demand.
 *
 * The paths are in static memory, so call these functions on the loop. Only
 * default_paths_make_folder() creates anything. */
#pragma once

#include "proto/base/error.h"

const char *default_paths_socket(void);
const char *default_paths_db(bool on_demand);
const char *default_paths_worker(void);

/* Returns the path of a database on this host's own disk, whatever the environment says. */
const char *default_paths_local_db(void);

/* Returns NULL if the path would be in a home folder and the user has none. */
const char *default_paths_config(bool on_demand);

/* Says whether the default config at `path` is to be skipped, because it does not exist or cannot
 * be reached. The system's config is not skipped for lack of permission, which is an error. */
bool default_paths_config_is_absent(const char *path);

/* If `path` is a user's socket or database that a function above has returned, this makes its
 * folder and checks that the folder is the user's. For any other path it does nothing. */
bool default_paths_make_folder(const char *path, struct error *error);
