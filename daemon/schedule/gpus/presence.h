/* The GPUs that programs have said they are on. NVML shows a program only once it has a context,
 * and in a container not at all, so `pretune run` and the preload tell the daemon themselves. */
#pragma once

#include "daemon/schedule/gpus/inventory.h"

/* What one connection has said. All zeros is nothing. */
struct presence {
    char **devices;
    size_t device_count;
    bool is_everywhere;
    int64_t until_ms; /* 0 while it holds nothing */
    struct presence *prev, *next;
};

/* Adds the request's GPUs, or with NO_STAGE does as presence_end(). */
void presence_take(struct presence *presence, const Pretune__PresenceRequest *request);
void presence_end(struct presence *presence);

bool presence_names(const struct presence *presence, const struct device *device);

/* Whether any program is on the GPU. */
bool presence_covers(const struct device *device);
