/* A placement says where a job may run: on which GPUs, with which libraries, and for which user. It
 * is a plain value, and all that it points to lives as long as the daemon. Make one only on the
 * loop's thread. */
#pragma once

#include "daemon/base/quotas.h"
#include "daemon/schedule/gpus/gpu_queue.h"

struct placement {
    struct gpu_queue *home;               /* the GPU that the request named */
    uint64_t alternatives;                /* the bits of other gpu_queues, of the same model */
    const Pretune__LibrarySet *libraries; /* equal builds have equal pointers */
    struct account *user;                 /* who asked */
};

/* Replaces `device` with a GPU of the query's preferred model, if it is not one itself and the
 * query allows one. */
void placement_prefer_model(struct device *device, const Pretune__Query *query);

/* Returns the placement on `device`, and on those other GPUs of the same model that the query
 * allows. The libraries must be trusted, since a worker will load them. */
struct placement placement_of(const struct device *device, const Pretune__LibrarySet *libraries,
                              const Pretune__Query *query, struct account *user);

/* Returns a placement on the same home GPU for a job that makes no CUDA context, and so may run
 * beside a program. */
struct placement placement_without_context(const struct placement *placement);
