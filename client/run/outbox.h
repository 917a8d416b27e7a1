/* Requests without a response that a run's processes leave for `pretune run` to send. Writing to a
 * socket is most of what a miss would cost the program, and this takes no system call. The outbox
 * is in memory that the run shares, so what a process has left there outlives it.
 *
 * Nobody waits for the outbox. Whoever finds it busy, full or closed sends the request itself. */
#pragma once

#include <stdatomic.h>

#include "client/lib/client.h"
#include "proto/base/limits.h"

#define OUTBOX_BYTES (256 * KIB)
#define OUTBOX_INTERVAL_MS 100

/* All zeros is a closed one. */
struct outbox {
    _Atomic bool is_free;
    _Atomic size_t used_bytes;
    char socket_path[128]; /* of the daemon that the requests are for */
    uint8_t frames[OUTBOX_BYTES];
};

/* For `pretune run`, before the program starts. Without a daemon it stays closed. */
void outbox_open(struct outbox *outbox, const pretune_client *daemon);

/* False if the caller has to send the request to the daemon itself. */
bool outbox_add(struct outbox *outbox, const pretune_client *daemon, Pretune__Request *request);

/* Both send what has been left. The second closes the outbox, as does a daemon that is not there.
 */
void outbox_send(struct outbox *outbox, pretune_client *daemon);
void outbox_close(struct outbox *outbox, pretune_client *daemon);
