/* Frames: a 4-byte little-endian length, then one protobuf message. */
#pragma once

#include "proto/base/error.h"
#include "proto/wire/wire.h"

#define FRAME_HEADER_BYTES 4
#define NOT_OUR_PROTOCOL "the peer does not speak pretune's protocol: "

/* A queue of bytes. All zeros is an empty one. */
struct buffer {
    uint8_t *data;
    size_t start;
    size_t end;
    size_t capacity;
};

/* Makes room for `bytes` more after `end`. False if out of memory. */
bool buffer_reserve(struct buffer *buffer, size_t bytes);
void buffer_free(struct buffer *buffer);

static inline void frame_put_header(uint8_t *frame, size_t body_bytes)
{
    memcpy(frame, &(uint32_t){htole32((uint32_t)body_bytes)}, FRAME_HEADER_BYTES);
}

/* False if out of memory. */
bool frame_append(struct buffer *buffer, const ProtobufCMessage *message);

/* Takes the first frame off the buffer. Its body lasts until the buffer is next added to, and `at`
 * is NULL while the frame is incomplete. After a failure the stream is of no further use. */
bool frame_take(struct buffer *buffer, size_t max_bytes, struct wire *body, struct error *error);
