/* This module asks NVML how many processes use the worker's GPU, and how busy it is. The GPU is the
 * one that CUDA_VISIBLE_DEVICES names by UUID. NVML is loaded at the first call and stays loaded,
 * and no CUDA context is made. Only the main thread calls it. */
#pragma once

#include "proto/worker.pb-c.h"

/* Reads the occupancy, reports it to the daemon and returns it. Without NVML, `known` is false. */
Pretune__Occupancy occupancy_report(void);

/* Calls occupancy_report(), unless the last report is recent. */
void occupancy_refresh(void);
