/* This module tracks the GPUs that programs have said they are on, so that background work stays
 * off them. NVML shows a program only once it has a context, and in a container not at all, so
 * `pretune run` and the preload tell the daemon themselves. Call it only on the loop's thread. */
#pragma once

#include "daemon/schedule/gpus/inventory.h"

/* The GPUs that one connection has named. All zeros is none. It owns the names, and is in the
 * module's list until presence_end(). */
struct presence {
    char **devices;
    size_t device_count;
    bool is_everywhere;
    int64_t until_ms; /* 0 while it holds nothing */
    struct presence *prev, *next;
};

/* Adds the request's GPUs, or ends the presence if the request has NO_STAGE. */
void presence_take(struct presence *presence, const Pretune__PresenceRequest *request);

/* Frees the names and leaves the presence empty. Ending twice is harmless. */
void presence_end(struct presence *presence);

bool presence_names(const struct presence *presence, const struct device *device);

/* Says whether any program is present on the GPU. */
bool presence_covers(const struct device *device);
