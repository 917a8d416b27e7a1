/* This module finalizes the program's execution plans. Where it can, it takes a plan that has been
 * prefetched or loads a stored one, and otherwise it has cuDNN build the plan. A plan that had to
 * be compiled is sent to the daemon, so that later runs can load it.
 *
 * A loaded plan is a descriptor of the preload's, and the program's own is then never finalized in
 * cuDNN: backend.c passes each call on it to the shadow's `loaded_plan`. Threads may finalize
 * different plans at the same time. */
#pragma once

#include "client/preload/cudnn/shadow.h"

/* Takes the place of cudnnBackendFinalize(). */
cudnnStatus_t execution_plan_finalize(struct shadow *plan);
