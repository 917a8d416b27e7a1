#include "daemon/schedule/gpus/gpu_lock.h"

#include <stddef.h>
#include <utlist.h>

#include "proto/base/clock.h"

static void grant(struct gpu_lock *lock, struct gpu_lock_waiter *lock_waiter)
{
    lock->holder = lock_waiter;
    lock->granted_us = clock_us();
    lock_waiter->on_granted(lock_waiter);
}

static void withdraw(struct gpu_lock *lock, struct gpu_lock_waiter *lock_waiter)
{
    if (lock_waiter->waits)
        LL_DELETE(lock->waiting, lock_waiter);
    lock_waiter->waits = false;
}

void gpu_lock_acquire(struct gpu_lock *lock, struct gpu_lock_waiter *lock_waiter)
{
    if (!lock->holder) {
        grant(lock, lock_waiter);
    } else if (!lock_waiter->waits && lock->holder != lock_waiter) {
        LL_APPEND(lock->waiting, lock_waiter);
        lock_waiter->waits = true;
    }
}

void gpu_lock_release(struct gpu_lock *lock, struct gpu_lock_waiter *lock_waiter)
{
    struct gpu_lock_waiter *next = lock->waiting;

    if (lock->holder != lock_waiter) {
        withdraw(lock, lock_waiter);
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
