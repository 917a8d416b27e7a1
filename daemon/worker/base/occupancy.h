/* Who else is on the GPU that CUDA_VISIBLE_DEVICES names by UUID, from NVML. It makes no context.
 */
#pragma once

#include "proto/worker.pb-c.h"

/* Tells the daemon too. Without NVML, `known` is false. */
Pretune__Occupancy occupancy_report(void);

/* The same, unless the last report is recent. */
void occupancy_refresh(void);
