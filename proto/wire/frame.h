/* This module divides a stream of bytes into frames. A frame is a 4-byte little-endian length and
 * then one protobuf message. The module does no I/O: it works on a buffer, which owns its bytes and
 * has no lock. */
#pragma once

#include <endian.h>
#include <string.h>

#include "proto/base/error.h"
#include "proto/wire/wire.h"

#define FRAME_HEADER_BYTES 4
#define NOT_OUR_PROTOCOL "the peer does not speak pretune's protocol: "

/* A buffer is a queue of the bytes from `start` to `end`. All zeros is an empty one. */
struct buffer {
    uint8_t *data;
    size_t start;
    size_t end;
    size_t capacity;
};

/* Makes room for `bytes` more after `end`, which may move the content. Returns false if out of
 * memory. */
bool buffer_reserve(struct buffer *buffer, size_t bytes);
void buffer_free(struct buffer *buffer);

static inline void frame_put_header(uint8_t *frame, size_t body_bytes)
{
    memcpy(frame, &(uint32_t){htole32((uint32_t)body_bytes)}, FRAME_HEADER_BYTES);
}

/* Packs the message as a frame at the end of the buffer. Returns false if out of memory. */
bool frame_append(struct buffer *buffer, const ProtobufCMessage *message);

/* Takes the first frame off the buffer. `body` is valid until the buffer is next added to, and its
 * `at` is NULL while the frame is incomplete. Fails for a frame of over `max_bytes`, after which
 * the stream is of no further use. */
bool frame_take(struct buffer *buffer, size_t max_bytes, struct wire *body, struct error *error);
