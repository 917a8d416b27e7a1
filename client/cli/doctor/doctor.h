/* `pretune doctor` checks the installation, the daemon, the database, the driver and the libraries,
 * and says how to fix what is wrong. It runs the checks of checks.h one after another, each in a
 * child process. It kills a child that takes too long, and reports a hang or a crash as a fault. */
#pragma once

#include "client/cli/base/cli.h"

/* Returns the exit code, which is EXIT_FAILED if any check has found a fault. */
int command_doctor(const struct options *options);
