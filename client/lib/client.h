/* The client, and the exchange of one request for its responses. The CLI uses this for the requests
 * that have no public function. */
#pragma once

#include "client/include/pretune.h"
#include "client/lib/connection.h"
#include "proto/libs/libraries.h"

struct pretune_client {
    char *socket_path; /* NULL for the default sockets */
    int64_t timeout_ms;
    bool pings; /* while it waits, it checks after each timeout that the daemon is not hung */
    void (*on_ping)(void); /* may be NULL: called when such a check has passed */
    bool names_libraries;
    struct library_set libraries;
    struct pool pool;
    struct pool told; /* for client_tell(), after which the daemon may read late */
};

/* Makes `error` the thread's pretune_error(), and returns its status. */
pretune_status client_report(const struct error *error);

/* Sends the request on an idle or a new connection, and returns that with the first response. An
 * idle connection that turns out to be dead is replaced. The caller returns the connection to the
 * pool once every response is read, and closes it otherwise. `cancel` is a pretune_request's, and
 * holds for the connection's later responses too. */
struct connection *client_send(pretune_client *client, Pretune__Request *request,
                               int64_t deadline_ms, const volatile int *cancel,
                               Pretune__Response **first, struct error *error);

/* A response that refuses the whole request is a failure. The caller frees any other. */
Pretune__Response *client_receive(pretune_client *client, struct connection *connection,
                                  int64_t deadline_ms, struct error *error);

/* For a request with one response, which the caller frees. */
Pretune__Response *client_exchange(pretune_client *client, Pretune__Request *request,
                                   int64_t deadline_ms, const volatile int *cancel,
                                   struct error *error);

/* The same, where its body must be `expected`. */
Pretune__Response *client_call(pretune_client *client, Pretune__Request *request,
                               Pretune__Response__BodyCase expected, struct error *error);
Pretune__Response *client_call_until(pretune_client *client, Pretune__Request *request,
                                     int64_t deadline_ms, Pretune__Response__BodyCase expected,
                                     struct error *error);
Pretune__Response *client_call_watching(pretune_client *client, Pretune__Request *request,
                                        int64_t deadline_ms, const volatile int *cancel,
                                        Pretune__Response__BodyCase expected, struct error *error);

/* For a request that gets no response. */
bool client_tell(pretune_client *client, Pretune__Request *request, struct error *error);

/* Whether a daemon answers in time, which then starts looking for its GPUs.
 * The connection then stays in the pool. */
bool client_ping(pretune_client *client, struct error *error);
