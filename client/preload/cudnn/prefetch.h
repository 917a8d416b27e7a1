/* This module makes the plans of a convolution's two gradients on the preload's own threads, while
 * the forward pass goes on. A convolution whose own plan is compiled usually has compiled gradients
 * too. The steps are:
 *
 * 1. On the program's thread, prefetch_expect_gradients() submits a task for each gradient.
 * 2. On one of the threads of core/threads.h, the task asks the daemon and loads the stored plans,
 *    which takes cuDNN some 15 ms for each. If the cache has none and PyTorch is recording a
 *    backward pass, it compiles the library's first choice.
 * 3. When the program builds the gradient's plan, prefetch_take() hands it over.
 *
 * The module owns a plan until it is taken, and destroys the oldest when it has too many. */
#pragma once

#include "client/gpu/runtime/choice.h"
#include "client/preload/core/lookup.h"

/* Call this after a lookup whose first choice is compiled. It does nothing unless the problem is a
 * forward convolution, and never waits. `profile` is the program's, or NULL. Without `whole_list`,
 * only the first choice's plan is loaded for each gradient. */
void prefetch_expect_gradients(const struct lookup *lookup, descriptor profile, bool whole_list);

/* All zeros means that there is none. */
struct prefetch_plan {
    descriptor plan;
    ProtobufCBinaryData compiled; /* the serialized plan; empty if it came from the cache */
    double building_us;
};

/* Returns the prefetched plan of that choice for the lookup's problem and GPU. It waits if the
 * problem's task is running. The caller destroys the plan and frees `compiled`. */
struct prefetch_plan prefetch_take(const struct lookup *lookup, const struct choice *choice);
