/* Blocking exchange of frames over a socket, for programs with no event loop. */
#pragma once

#include "proto/wire/frame.h"

#define NO_DEADLINE INT64_MAX

struct stream {
    struct buffer input;
    int fd;
    unsigned waits_without_polling;
};

/* Both fail with STATUS_TIMEOUT at the deadline and STATUS_NO_DAEMON when the peer is gone.
 * Neither raises SIGPIPE. The caller frees what it receives with message_free(). */
bool stream_send(struct stream *stream, const ProtobufCMessage *message, int64_t deadline_ms,
                 struct error *error);
void *stream_receive(struct stream *stream, const ProtobufCMessageDescriptor *type,
                     int64_t deadline_ms, struct error *error);

/* The same for a message that stays packed. It lasts until the next is received. */
bool stream_receive_frame(struct stream *stream, int64_t deadline_ms, struct wire *body,
                          struct error *error);

void stream_close(struct stream *stream);
