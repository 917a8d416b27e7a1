#include "daemon/schedule/gpus/gpu_lock.h"

#include <stddef.h>
#include <utlist.h>

#include "proto/base/clock.h"

static void grant(struct gpu_lock *lock, struct gpu_lock_waiter *waiter)
{
    lock->holder = waiter;
    lock->granted_us = clock_us();
    waiter->on_granted(waiter);
}

static void withdraw(struct gpu_lock *lock, struct gpu_lock_waiter *waiter)
{
    if (waiter->waits)
        LL_DELETE(lock->waiting, waiter);
    waiter->waits = false;
}

void gpu_lock_acquire(struct gpu_lock *lock, struct gpu_lock_waiter *waiter)
{
    if (!lock->holder) {
        grant(lock, waiter);
    } else if (!waiter->waits && lock->holder != waiter) {
        LL_APPEND(lock->waiting, waiter);
        waiter->waits = true;
    }
}

void gpu_lock_release(struct gpu_lock *lock, struct gpu_lock_waiter *waiter)
{
    struct gpu_lock_waiter *next = lock->waiting;

    if (lock->holder != waiter) {
        withdraw(lock, waiter);
        return;
    }
    lock->holder = NULL;
    lock->held_us += clock_us() - lock->granted_us;
    if (!next)
        return;
    for (struct gpu_lock_waiter *other = next; other; other = other->next)
        if (other->priority < next->priority)
            next = other;
    withdraw(lock, next);
    grant(lock, next);
}
