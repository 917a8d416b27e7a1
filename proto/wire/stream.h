/* A stream exchanges framed messages over a socket by blocking, for the clients and the worker,
 * which have no event loop. It owns the socket and a buffer of received bytes, and one thread at a
 * time may receive from it.
 *
 * Deadlines are times of clock_ms(). A call fails with STATUS_TIMEOUT at its deadline, and with
 * STATUS_NO_DAEMON if the peer is gone. No call raises SIGPIPE. */
#pragma once

#include "proto/wire/frame.h"

#define NO_DEADLINE INT64_MAX

struct stream {
    struct buffer input;
    int fd;
    unsigned waits_without_polling;
};

/* Sends one message. After a failure, a part of it may have been sent. */
bool stream_send(struct stream *stream, const ProtobufCMessage *message, int64_t deadline_ms,
                 struct error *error);

/* Returns the next message, which the caller frees with message_free(), or NULL. Bytes that are not
 * such a message are STATUS_FAILED. */
void *stream_receive(struct stream *stream, const ProtobufCMessageDescriptor *type,
                     int64_t deadline_ms, struct error *error);

/* Closes the socket and frees the buffer. Closing twice is harmless. */
void stream_close(struct stream *stream);
