/* This module makes the requests that are about a daemon itself. Each returns a response whose body
 * is `daemon`, which the caller frees, or NULL on failure. */
#pragma once

#include "client/lib/client.h"

/* With `finds_gpus` it waits until the daemon has looked for its GPUs. */
Pretune__Response *daemon_control_status(pretune_client *client, bool finds_gpus,
                                         struct error *error);

/* Returns as the daemon begins to stop. */
Pretune__Response *daemon_control_stop(pretune_client *client, struct error *error);
