/* This module opens connections to the daemon, and pools the idle ones. It connects only to a
 * daemon that is run by root, the service's account, the user, or PRETUNE_TRUSTED_UID.
 *
 * A connection owns its socket and is for one call at a time, so no thread waits behind another's
 * tuning. Threads may share a pool. It has no mutex that a fork could leave held, and never hands a
 * child its parent's connection. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "proto/wire/stream.h"

struct connection {
    struct stream stream;
    pid_t owner;      /* the process that opened it */
    ino_t inode;      /* the socket's, which shows if the program has reused the descriptor */
    uint64_t last_id; /* of the latest request */
    const volatile int *cancel; /* the flag of the call that has it, or NULL */
};

/* All zeros is an empty pool. */
struct connection_pool {
    _Atomic(struct connection *) idle[16];
};

/* Connects to `path` or, if it is NULL, to the first default socket that answers. */
struct connection *connection_open(const char *path, int64_t timeout_ms, struct error *error);

/* Takes NULL too. */
void connection_close(struct connection *connection);

/* Returns an idle connection, which is then the caller's, or NULL if this process has none. */
struct connection *connection_pool_take(struct connection_pool *pool);

/* Takes the connection, and closes it if the pool is full. */
void connection_pool_return(struct connection_pool *pool, struct connection *connection);

/* Closes all idle connections. */
void connection_pool_drain(struct connection_pool *pool);
