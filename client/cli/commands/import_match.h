/* A result is served only for the GPU model and the builds of cuDNN and cuBLASLt that it was tuned
 * with. This module tells the user when that makes a whole import useless on this node. */
#pragma once

#include "client/lib/client.h"

/* Warns on standard error unless some imported record is for one of the daemon's GPUs, and for the
 * libraries of the daemon or of the client. It does not judge the GPUs on a node that has none. */
void import_match_warn(pretune_client *client, const Pretune__Imported *imported);
