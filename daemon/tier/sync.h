/* Bringing one slot and the tier into line. Each kind first merges what the tier has. */
#pragma once

#include "daemon/policy/hit_check.h"
#include "daemon/tier/lease.h"

enum sync_outcome {
    SYNC_DONE,
    SYNC_TAKEN, /* another node has the lease */
    SYNC_FAILED /* or is late, and goes on without the waiter */
};

/* Embed it in whatever waits for the tier. It starts as all zeros but for `done`. */
struct sync_waiter {
    void (*done)(struct sync_waiter *waiter, enum sync_outcome outcome);
    int64_t waited_ms; /* in all. Its waits end when this has reached the timeout. */

    /* The rest is the module's own. */
    struct sync *sync;
    int64_t deadline_ms;
    struct sync_waiter *prev, *next;               /* by deadline */
    struct sync_waiter *previous_peer, *next_peer; /* of one sync */
};

/* Each returns false if there is nothing to wait for: no tier, no prompt one, or no patience left.
 * Otherwise the waiter is called later, unless it is withdrawn. */

bool sync_fetch(struct slot *slot, struct sync_waiter *waiter);

/* Takes the lease, unless the slot then holds what is needed. Both are borrowed while the waiter
 * waits. */
bool sync_claim(struct slot *slot, const struct lease *lease,
                const struct requirements *requirements, struct sync_waiter *waiter);

/* Gives the tier what it lacks, and then ends the lease, which may be NULL. */
bool sync_publish(struct slot *slot, struct lease *lease, struct sync_waiter *waiter);

void sync_withdraw(struct sync_waiter *waiter);

void sync_read_stats(Pretune__TierStats *stats);
