/* This module holds leases, and waits for those of other nodes. A lease is a key in the tier that
 * says which node is tuning a problem, so that a fleet tunes it only once. It expires unless its
 * holder extends it, so a node that dies does not block the others.
 *
 * The module owns two timers, one to extend this node's leases and one to poll the awaited ones. It
 * runs on the loop. */
#pragma once

#include "daemon/cache/index.h"

#define LEASE_TOKEN_BYTES 40

/* A Lua script that takes or extends the lease KEYS[1]. The last two items of ARGV are the token
 * and the term in milliseconds. It returns 0 if another token holds the lease. */
#define LEASE_SCRIPT                                                  \
    "local holder = redis.call('GET', KEYS[1]) "                      \
    "if holder and holder ~= ARGV[#ARGV - 1] then return 0 end "      \
    "redis.call('SET', KEYS[1], ARGV[#ARGV - 1], 'PX', ARGV[#ARGV]) " \
    "return 1"

struct lease {
    char *name;
    char token[LEASE_TOKEN_BYTES];
    struct lease *prev, *next;
};

/* Makes a lease with a new token, which sync_claim() then takes in the tier. Until it ends, the
 * lease is extended regularly, or taken if it has become free. */
struct lease *lease_begin(const struct slot *slot);

/* Releases the lease in the tier, if this node holds it, and frees it. NULL is harmless. */
void lease_end(struct lease *lease);

/* Embed it in whatever waits for another node. */
struct lease_watch {
    /* Called later: the lease has ended or changed hands, or the tier cannot say. */
    void (*on_free)(struct lease_watch *watch);
    char *name;
    char holder[LEASE_TOKEN_BYTES];
    int64_t since_ms;
    struct lease_watch *prev, *next;
};

/* Waits for another node's lease on the slot. The caller sets only `on_free`, and keeps the watch
 * valid until that is called. */
void lease_await(const struct slot *slot, struct lease_watch *watch);
size_t lease_count_awaited(void);

/* Releases every lease in the tier as the daemon stops. No watch is called afterwards. */
void lease_stop(void);
