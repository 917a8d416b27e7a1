/* Where a job may run. */
#pragma once

#include "daemon/base/quotas.h"
#include "daemon/schedule/gpus/gpu_queue.h"

/* What it points to lives as long as the daemon. */
struct placement {
    struct gpu_queue *home;
    uint64_t spares;                      /* the bits of other lanes, with the same model of GPU */
    const Pretune__LibrarySet *libraries; /* one pointer for one pair of builds */
    struct account *user;                 /* who asked */
};

/* The libraries must be trusted: a worker will load them. The query may name more GPUs. */
struct placement placement_of(const struct device *device, const Pretune__LibrarySet *libraries,
                              const Pretune__Query *query, struct account *user);

/* The same GPU, for a job that makes no context on it and so may run beside a program. */
struct placement placement_without_context(const struct placement *placement);
