/* The outbox holds requests that get no response, which a run's processes leave for `pretune run`
 * to send. Writing to a socket is most of what a miss would cost the program, and adding to the
 * outbox takes no system call. It lies in the memory that the run shares (run_counters.h), so what
 * a process has left there outlives the process.
 *
 * Any thread of any process may add to it, and only `pretune run` empties it. Nobody waits for the
 * outbox: whoever finds it busy, full or closed sends the request itself. */
#pragma once

#include <stdatomic.h>

#include "client/lib/client.h"
#include "proto/base/limits.h"

#define OUTBOX_BYTES (256 * KIB)
#define OUTBOX_INTERVAL_MS 100

/* All zeros is a closed outbox. */
struct outbox {
    _Atomic bool is_free; /* false while someone uses it, and when it is closed */
    _Atomic size_t used_bytes;
    char socket_path[128]; /* of the daemon that the requests are for */
    uint8_t frames[OUTBOX_BYTES];
};

/* Opens the outbox for that daemon, before the program starts. With NULL it stays closed. */
void outbox_open(struct outbox *outbox, const pretune_client *daemon);

/* Copies the request into the outbox. Returns false if the caller has to send it itself. */
bool outbox_add(struct outbox *outbox, const pretune_client *daemon, Pretune__Request *request);

/* Sends what is in the outbox, unless it is busy. If sending fails, the outbox closes. */
void outbox_send(struct outbox *outbox, pretune_client *daemon);

/* Closes the outbox, and sends what is left in it. */
void outbox_close(struct outbox *outbox, pretune_client *daemon);
