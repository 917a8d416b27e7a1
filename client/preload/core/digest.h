/* For a program with ever new shapes that does not wait: which problems a daemon is certain to
 * miss. Waking the daemon and hearing back would add a fifth to such a program's step. */
#pragma once

#include "client/lib/client.h"
#include "client/preload/core/lookup.h"

/* All zeros is one that knows nothing. Threads may share it. */
struct digest {
    atomic_int misses; /* that the daemon has answered */
    _Atomic int64_t stale_at_ms;
    char gpu[sizeof((struct device_facts *)0)->name];
    Pretune__Response *response;
};

/* May ask the daemon for its digest, but only once misses are common, and then seldom. */
bool digest_rules_out(struct digest *digest, pretune_client *client,
                      const struct question *question);
