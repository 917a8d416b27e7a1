/* A digest holds a hash of each problem for which a daemon has an entry or a ban, so a problem
 * whose hash is absent is certain to miss. The preload then only reports the miss, and awaits no
 * response. That matters to a program with ever new shapes that does not wait for tuning: waking
 * the daemon and hearing back would add a fifth to its step.
 *
 * A digest owns the daemon's latest response. Threads may share it. */
#pragma once

#include "client/lib/client.h"
#include "client/preload/core/lookup.h"

/* All zeros is a digest that rules nothing out. */
struct digest {
    atomic_int misses; /* how many the daemon has answered; the caller counts them */
    _Atomic int64_t stale_at_ms;
    /* These two are under MUTEX_DIGESTS. */
    char gpu[sizeof((struct device_facts *)0)->name];
    Pretune__Response *response;
};

/* Says whether the lookup is certain to miss, as of the last time that the digest was fetched. It
 * fetches the digest only once misses are common, and then every 30 s. */
bool digest_rules_out(struct digest *digest, pretune_client *client, const struct lookup *lookup);
