/* This module is the pretune_client of pretune.h, and exchanges one request for its responses. The
 * public functions are built on it, and the CLI and the preload use it for requests that have no
 * public function.
 *
 * A client owns its idle connections. Threads may share one, since each exchange has a connection
 * to itself. A function blocks until its deadline at most, which is a time on clock_ms();
 * connecting and sending each have the client's timeout. The caller frees a response with
 * message_free(). A function that returns NULL or false has set `error`. */
#pragma once

#include "client/include/pretune.h"
#include "client/lib/connection.h"
#include "proto/libs/libraries.h"

struct pretune_client {
    char *socket_path; /* NULL for the default sockets */
    int64_t timeout_ms;
    bool pings; /* while it waits, it checks after each timeout that the daemon is not hung */
    void (*on_ping)(void); /* may be NULL: called when such a check has passed */
    bool names_libraries;  /* requests name `libraries`, and do not leave them to the daemon */
    struct library_set libraries;
    struct connection_pool pool;
    /* client_notify() has its own connections, since the daemon may read its requests late. */
    struct connection_pool notify_pool;
};

/* Makes `error` the thread's pretune_error(), and returns its status. */
pretune_status client_report(const struct error *error);

/* Sends the request on an idle or a new connection, and returns that connection, with the first
 * response in `first`. An idle connection that turns out to be dead is replaced. The caller returns
 * the connection to the pool once every response is read, and closes it otherwise. `cancel` is a
 * pretune_request's flag or NULL, and holds for the later responses too. */
struct connection *client_send(pretune_client *client, Pretune__Request *request,
                               int64_t deadline_ms, const volatile int *cancel,
                               Pretune__Response **first, struct error *error);

/* Returns the connection's next response. One that refuses the whole request is a failure. */
Pretune__Response *client_receive(pretune_client *client, struct connection *connection,
                                  int64_t deadline_ms, struct error *error);

/* Sends a request that has one response, and returns that. */
Pretune__Response *client_exchange(pretune_client *client, Pretune__Request *request,
                                   int64_t deadline_ms, const volatile int *cancel,
                                   struct error *error);

/* Returns the response if its body is `expected`, and otherwise frees it. NULL is passed on. */
Pretune__Response *client_expect(Pretune__Response *response, Pretune__Response__BodyCase expected,
                                 struct error *error);

/* These send a request and return its one response, whose body must be `expected`. client_call()
 * waits for the client's timeout. */
Pretune__Response *client_call(pretune_client *client, Pretune__Request *request,
                               Pretune__Response__BodyCase expected, struct error *error);
Pretune__Response *client_call_until(pretune_client *client, Pretune__Request *request,
                                     int64_t deadline_ms, Pretune__Response__BodyCase expected,
                                     struct error *error);

/* Sends a request that gets no response. */
bool client_notify(pretune_client *client, Pretune__Request *request, struct error *error);

/* Says whether a daemon answers on a new connection within the client's timeout. The daemon then
 * starts looking for its GPUs, and the connection stays in the pool. */
bool client_ping(pretune_client *client, struct error *error);
