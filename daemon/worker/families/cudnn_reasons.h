/* Why cuDNN's engines turn a graph down. Its statuses do not say, and its log does. */
#pragma once

#include "client/gpu/runtime/vendor.h"

struct reasons {
    char text[560];       /* such as "engine 2: !dyDesc->isNSpatialC_ordered_fullyPacked()" */
    unsigned logged_mask; /* how the log was set before */
    void *logged_context;
    cudnnCallback_t logger;
};

/* Between the two, reading a heuristic's results adds the reasons for those that it leaves out. */
void reasons_begin(const struct vendor *vendor, struct reasons *reasons);
void reasons_end(const struct vendor *vendor, const struct reasons *reasons);
