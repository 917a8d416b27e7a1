/* `pretune last` shows the costliest problems of the user's last run, and the GPU time that pretune
 * saved on them. It reads only what that run has stored (last_run.h), and needs no daemon. */
#pragma once

#include "client/cli/base/cli.h"

/* Returns the exit code. */
int command_last(const struct options *options);
