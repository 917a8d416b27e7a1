/* The node's GPUs. The daemon never loads CUDA: a worker reports them once, and the database keeps
 * the report until the node reboots or shows the daemon other devices. */
#pragma once

#include "proto/base/error.h"

struct device {
    char uuid[48];
    char alias[64]; /* its number on the node, or its name in the daemon's CUDA_VISIBLE_DEVICES */
    char name[256];
    uint32_t compute_capability;
    uint32_t sm_count;
    uint64_t memory_bytes;
    const char *profile_json; /* NULL for a real GPU */
    bool without_context;     /* its workers only build plans, and take none of its memory */
};

/* Embed it in whatever waits for the inventory. */
struct inventory_waiter {
    void (*on_known)(struct inventory_waiter *waiter, const struct error *error);
    struct inventory_waiter *prev, *next;
};

/* Makes a cuDNN device profile the only device. */
bool inventory_use_profile(const char *path, struct error *error);

/* Has what the database knows read, at start. */
void inventory_recall(void);

/* Has a worker look, unless the GPUs are known or one is looking. */
void inventory_look(void);

/* Calls the waiter, at once or after a worker has looked, unless it is withdrawn. */
void inventory_await(struct inventory_waiter *waiter);
void inventory_withdraw(struct inventory_waiter *waiter);

/* After inventory_await(). `name` is an alias, the start of a UUID, or empty for the first GPU. */
bool inventory_find(const char *name, struct device *device, struct error *error);

bool inventory_is_named(const struct device *device, const char *name);

/* NULL past the last. */
const struct device *inventory_at(size_t index);

/* What a worker's CUDA_VISIBLE_DEVICES is set to. */
const char *inventory_cuda_name(const struct device *device);

/* It points into both, and lacks the versions. */
Pretune__Environment inventory_environment(const struct device *device,
                                           const Pretune__LibrarySet *libraries);

/* For when a worker finds things otherwise. The next request has them looked at again. */
void inventory_doubt(void);
