/* Connections to the daemon, and a pool of idle ones. A call has a connection to itself, so no
 * thread waits behind another's tuning. The pool holds no lock that a fork could leave taken. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "proto/wire/stream.h"

struct connection {
    struct stream stream;
    pid_t owner;
    ino_t inode;
    uint64_t last_id;
    const volatile int *cancel; /* the flag of the call that has it, or NULL */
};

/* All zeros is an empty pool. */
struct pool {
    _Atomic(struct connection *) idle[16];
};

/* Connects to `path` or, if it is NULL, to the first default socket that answers. */
struct connection *connection_open(const char *path, int64_t timeout_ms, struct error *error);
void connection_close(struct connection *connection);

/* NULL if no connection of this process is idle. */
struct connection *pool_take(struct pool *pool);
void pool_return(struct pool *pool, struct connection *connection);
void pool_drain(struct pool *pool);
