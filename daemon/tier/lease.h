/* Leases: a key in the tier, with an expiry, that says which node is tuning a problem. */
#pragma once

#include "daemon/cache/index.h"

#define LEASE_TOKEN_BYTES 40

/* Lua. It takes or extends KEYS[1] for the token and the milliseconds that end ARGV. */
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

/* It is extended until it ends, and taken if it is free by then. Ending NULL is harmless. */
struct lease *lease_begin(const struct slot *slot);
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
void lease_await(const struct slot *slot, struct lease_watch *watch);
size_t lease_count_awaited(void);

/* Gives every lease up, and calls nobody any more. */
void lease_stop(void);
