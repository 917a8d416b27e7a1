/* The reference on a rig's GPU, in what room the rig has. */
#ifndef WORKER_GPU_CALCULATOR_H
#define WORKER_GPU_CALCULATOR_H

#include "daemon/worker/calculation.h"
#include "daemon/worker/rig.h"

/* As calculate(), for what the rig's buffers hold. It waits for the GPU. */
bool calculate_on_gpu(struct rig *rig, const struct operation *operation, struct expected *expected,
                      struct error *error);

#endif
