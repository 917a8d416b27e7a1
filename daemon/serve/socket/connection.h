/* A connection is one client's socket. This module accepts it, unpacks the requests that arrive on
 * it, and passes each to a handler. The requests that are still in progress are its exchanges.
 *
 * The module owns the connections, and charges each to its user's quotas. When one closes, its
 * exchanges lose their pointer to it and its presence ends. Everything runs on the loop's
 * thread. */
#pragma once

#include "daemon/base/channel.h"
#include "daemon/base/quotas.h"
#include "daemon/schedule/gpus/presence.h"

struct connection;

/* Deals with a request, which it owns from now on. */
typedef void request_handler(struct connection *connection, Pretune__Request *request);

struct connection {
    struct channel channel;
    request_handler *handler;
    struct account *account;
    pid_t pid; /* the client's, or 0 if it is in another PID namespace */
    struct exchange *exchanges;
    uint64_t last_request; /* a number that rises with every request to the daemon */
    size_t request_bytes;  /* what the last request counts for in the user's quota */
    size_t buffer_bytes;   /* what the channel's buffers count for */
    struct presence presence;
    bool was_silent; /* the last request is one that gets no response */
    bool is_paused;
    struct connection *prev, *next;
};

void connection_accept(uv_stream_t *listener, request_handler *handler);

/* Returns the head of the list of open connections, or NULL if there is none. */
const struct connection *connection_first(void);
void connection_close_all(void);

/* Ends, for every connection, the pause in reading that follows a silent request. */
void connection_read_all(void);
