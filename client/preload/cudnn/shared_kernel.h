/* This module builds the plan of a convolution that cuDNN would compile, from a kernel that was
 * compiled for another size. A worker verifies at two sizes that an engine's kernels may be shared
 * so, when it tunes a problem with `dynamic=yes`. The module therefore asks the daemon about the
 * same convolution with that word, and has it tuned when a process compiles one layer at a second
 * size.
 *
 * The module owns a kernel cache for each of a bounded number of layers, for the life of the
 * process. Each starts with the daemon's kernels and gains those that are compiled here. Any thread
 * may call the module. */
#pragma once

#include "client/gpu/runtime/choice.h"
#include "client/gpu/runtime/descriptors.h"
#include "client/preload/core/lookup.h"

/* Returns a finalized plan with the choice's engine and knobs, which the caller destroys, or NULL
 * if the program has to build its own. The plan must not be serialized, since cuDNN would leave out
 * a part of it. `made` is an empty set with the program's handle or profile, and is left empty. */
descriptor shared_kernel_build(struct descriptors *made, const struct lookup *lookup,
                               const struct choice *choice);
