/* One worker at a time measures on a GPU. The most urgent goes next, and among equals the first. */
#pragma once

#include <stdbool.h>

enum priority {
    PRIORITY_BLOCKED, /* a client waits for this one problem */
    PRIORITY_BLOCKED_EXHAUSTIVE,
    PRIORITY_BATCH,
    PRIORITY_BACKGROUND,
    PRIORITY_COUNT
};

/* Embed it in whatever takes turns. */
struct gpu_lock_waiter {
    void (*on_granted)(struct gpu_lock_waiter *lock_waiter);
    enum priority priority;
    bool waits;
    struct gpu_lock_waiter *next;
};

/* All zeros is a free GPU. */
struct gpu_lock {
    struct gpu_lock_waiter *holder;
    struct gpu_lock_waiter *waiting;
    double granted_us;
    double held_us; /* by all the turns that have ended */
};

/* It may be granted at once. Asking again, and ending what was never asked for, do nothing. */
void gpu_lock_acquire(struct gpu_lock *lock, struct gpu_lock_waiter *lock_waiter);
void gpu_lock_release(struct gpu_lock *lock, struct gpu_lock_waiter *lock_waiter);
