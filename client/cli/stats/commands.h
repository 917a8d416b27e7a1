/* These are the commands that show a daemon's statistics, for the table in main.c. Each is in the
 * file of its name, and returns the exit code. */
#pragma once

#include "client/cli/base/cli.h"

int command_stats(const struct options *options);
int command_report(const struct options *options);
