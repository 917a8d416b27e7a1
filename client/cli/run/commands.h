/* These are the commands that prepare a program to run with the preload, for the table in main.c.
 * Each is in the file of its name, and returns the exit code. */
#pragma once

#include "client/cli/base/cli.h"

/* If a signal kills the program, this ends the process with the same signal. */
int command_run(const struct options *options);
int command_env(const struct options *options);
