/* A GPU's lock lets one worker at a time run and time candidates, while the others compile. When it
 * is released, the waiter with the highest priority gets it, and among equals the one that asked
 * first. The lock owns no memory, and is used only on the loop's thread. */
#pragma once

#include <stdbool.h>

/* How urgent a job is, the most urgent first. */
enum priority {
    PRIORITY_BLOCKED,            /* a client waits for this one problem */
    PRIORITY_BLOCKED_EXHAUSTIVE, /* likewise, but for an exhaustive search */
    PRIORITY_BATCH,              /* it is one of a list of problems */
    PRIORITY_BACKGROUND,         /* no client waits for it */
    PRIORITY_COUNT
};

/* Embed it in whatever needs the lock. */
struct gpu_lock_waiter {
    void (*on_granted)(struct gpu_lock_waiter *waiter);
    enum priority priority;
    bool waits;
    struct gpu_lock_waiter *next;
};

/* All zeros is a free lock. */
struct gpu_lock {
    struct gpu_lock_waiter *holder;
    struct gpu_lock_waiter *waiting;
    double granted_us;
    double held_us; /* in all, up to the last release */
};

/* Calls on_granted(), at once if the lock is free. It does nothing for a waiter that already holds
 * the lock or waits for it. */
void gpu_lock_acquire(struct gpu_lock *lock, struct gpu_lock_waiter *waiter);

/* Passes the lock on if the waiter holds it, and otherwise ends its wait, if any. */
void gpu_lock_release(struct gpu_lock *lock, struct gpu_lock_waiter *waiter);
