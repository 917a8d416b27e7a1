/* The inventory is the list of the node's GPUs. The daemon never loads CUDA, so it starts a worker
 * that reports them, which is called a probe. The database keeps the report until the node reboots
 * or shows the daemon other devices, so that a hit needs no worker even after a restart. A cuDNN
 * device profile can stand in for the GPUs.
 *
 * The module owns the list and the probe's process. Call it only on the loop's thread. */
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

/* Makes a cuDNN device profile the only device. The file holds a
 * CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION. The device's JSON is never freed. */
bool inventory_use_profile(const char *path, struct error *error);

/* Submits a task that reads the stored list from the database. Call it as the daemon starts. */
void inventory_recall(void);

/* Starts a probe, unless the GPUs are known or one is running. */
void inventory_probe(void);

/* Calls the waiter when the GPUs are known, which may be at once, or with an error if the probe has
 * failed. A waiter that is withdrawn is not called, and withdrawing twice is harmless. */
void inventory_await(struct inventory_waiter *waiter);
void inventory_withdraw(struct inventory_waiter *waiter);

/* Copies the GPU that `name` means into `device`. Call it after inventory_await(). */
bool inventory_find(const char *name, struct device *device, struct error *error);

/* Says whether `name` means the device. A name is an alias or the start of a UUID. An empty one
 * matches any device, so inventory_find() takes the first. */
bool inventory_is_named(const struct device *device, const char *name);

/* Returns NULL past the last GPU, and while they are unknown. */
const struct device *inventory_at(size_t index);

/* Returns the value of CUDA_VISIBLE_DEVICES for a worker on this GPU. */
const char *inventory_cuda_name(const struct device *device);

/* Returns the environment that is part of an entry's key. It points into both arguments, and lacks
 * the libraries' versions. */
Pretune__Environment inventory_environment(const struct device *device,
                                           const Pretune__LibrarySet *libraries);

/* Forgets the list, also on disk, so that the next request starts a probe. Call it when a worker
 * cannot start or finds another GPU than the list has. */
void inventory_invalidate(void);
