/* The reference on a rig's GPU, in what room the rig has. */
#pragma once

#include "daemon/worker/measure/test_buffers.h"
#include "daemon/worker/reference/reference_eval.h"

/* As calculate(), for what the rig's buffers hold. It waits for the GPU. */
bool reference_on_gpu(struct test_buffers *test_buffers, const struct operation *operation,
                      struct expected *expected, struct error *error);
