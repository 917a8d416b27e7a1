/* This module makes and removes the temporary folder of a `pretune run`. The folder holds the
 * counters that the program's processes share, their choices, and the socket on which they can ask
 * for a daemon of the user's own.
 *
 * A run holds a lock on its folder until it exits. A run that is killed cannot remove the folder,
 * so the user's next run on that host removes each one that is not locked. */
#pragma once

#include "client/run/run_counters.h"

/* Makes the folder, writes its name to `path`, which has PATH_MAX bytes, and returns its counters.
 * Returns NULL on failure, and the caller then still calls run_folder_remove(). */
struct run_counters *run_folder_make(char *path, struct error *error);

/* Does nothing if the path is empty. */
void run_folder_remove(const char *path);
