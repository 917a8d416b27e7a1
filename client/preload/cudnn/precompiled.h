/* This module spares PyTorch the compiling of a depthwise convolution, which cuDNN does anew for
 * each size, and the loading of a compiled plan that would never run. Our own depthwise kernels are
 * precompiled and take any size, but a program can only run what it has a plan of cuDNN's for. So
 * it is offered a placeholder: one of cuDNN's precompiled engines, however slow, with our kernel as
 * its replacement.
 *
 * The module remembers what cuDNN has suggested for recent kinds of layer, for the life of the
 * process. Any thread may call it. */
#pragma once

#include "client/preload/core/decision.h"
#include "client/preload/cudnn/shadow.h"

/* About what cuDNN takes to compile one convolution, for the estimate of the time gained. */
#define USUAL_COMPILE_MS 180

/* Says whether a convolution's tensors have no gaps, and offsets that fit into 32 bits. Only then
 * may a kernel run at a size at which no worker has verified it. */
bool precompiled_is_ordinary(const struct graph *graph);

/* Puts a placeholder in front of the decision's candidates if the best of those is compiled and is
 * replaced by our kernel anyway. After a miss for which cuDNN would compile, the placeholder
 * becomes the only candidate and the action DECISION_SERVE. In any other case nothing changes. */
void precompiled_offer(const struct shadow *heuristics, const struct lookup *lookup,
                       struct decision *decision);
