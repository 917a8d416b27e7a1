/* Making the plans of a convolution's two gradients on threads of ours, while the forward pass goes
 * on. A convolution whose own plan is compiled usually has compiled gradients too.
 *
 * A stored plan is loaded, which takes cuDNN some 15 ms. If the cache has none and PyTorch is
 * recording a backward pass, the library's first choice is compiled. */
#pragma once

#include "client/gpu/runtime/descriptors.h"
#include "client/preload/core/lookup.h"

/* After a question whose first choice is compiled. It does nothing unless that is about a forward
 * convolution. `profile` is the program's, or NULL. Without `whole_list`, only the first choices'
 * plans are loaded. Never blocks. */
void prefetch_expect_gradients(const struct question *question, descriptor profile,
                               bool whole_list);

/* All zeros is none. The caller destroys the plan and frees the data. */
struct early_plan {
    descriptor plan;
    ProtobufCBinaryData compiled; /* empty if it was loaded from the cache */
    double building_us;
};

/* The plan of that choice for the question's line and GPU. It waits if a thread of ours
 * is at work on the problem. */
struct early_plan prefetch_take(const struct question *question, const struct choice *choice);
