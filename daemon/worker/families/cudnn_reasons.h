/* This module finds out why cuDNN's engines refuse a graph. cuDNN's statuses do not say, and its
 * log does. The log's callback belongs to the whole process, so only the worker's main thread
 * uses this, and it restores the callback afterwards. */
#pragma once

#include "client/gpu/runtime/vendor.h"

struct cudnn_reasons {
    char text[560];       /* such as "engine 2: !dyDesc->isNSpatialC_ordered_fullyPacked()" */
    unsigned logged_mask; /* how the log was set before */
    void *logged_context;
    cudnnCallback_t logger;
};

/* Between these two calls, reading a heuristic's results adds the reasons for the engines that
 * it leaves out. */
void cudnn_reasons_begin(const struct vendor *vendor, struct cudnn_reasons *reasons);
void cudnn_reasons_end(const struct vendor *vendor, const struct cudnn_reasons *reasons);
