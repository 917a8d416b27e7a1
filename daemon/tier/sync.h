/* This module synchronizes one slot of the index with the tier. A sync fetches the slot's record,
 * claims its lease, or publishes it. Each kind first merges what the tier has into the database.
 *
 * A sync holds its slot and frees itself. A waiter waits for at most the tier's timeout, and the
 * sync goes on without it. The module runs on the loop, and merges on the writer's thread. */
#pragma once

#include "daemon/policy/hit_check.h"
#include "daemon/tier/lease.h"

enum sync_outcome {
    SYNC_DONE,
    SYNC_TAKEN, /* another node has the lease */
    SYNC_FAILED /* or it is late, and goes on without the waiter */
};

/* Embed it in whatever waits for the tier. It starts as all zeros but for `done`. */
struct sync_waiter {
    void (*done)(struct sync_waiter *waiter, enum sync_outcome outcome);
    int64_t waited_ms; /* over all its syncs, which together may take the tier's timeout */

    /* The rest is private to sync.c. */
    struct sync *sync;
    int64_t deadline_ms;
    struct sync_waiter *prev, *next; /* by deadline */
    struct sync_waiter *previous_in_sync, *next_in_sync;
};

/* The next three return false if there is nothing to wait for: there is no tier, it does not answer
 * promptly, or the waiter has used up its time. Otherwise the waiter is called later, unless it is
 * withdrawn. */

/* Merges the tier's record into the slot. Waiters for the same slot share one fetch. */
bool sync_fetch(struct slot *slot, struct sync_waiter *waiter);

/* Takes the lease, unless the slot meets the requirements once the tier's record is merged. The
 * lease and the requirements are borrowed while the waiter waits. */
bool sync_claim(struct slot *slot, const struct lease *lease,
                const struct requirements *requirements, struct sync_waiter *waiter);

/* Gives the tier what it lacks. It takes over the lease, which may be NULL, and ends it afterwards,
 * also if it returns false. */
bool sync_publish(struct slot *slot, struct lease *lease, struct sync_waiter *waiter);

/* Keeps the waiter from being called. It is harmless if the waiter is not waiting. */
void sync_withdraw(struct sync_waiter *waiter);

void sync_read_stats(Pretune__TierStats *stats);
