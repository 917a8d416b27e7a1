/* Frames: a 4-byte little-endian length, then one protobuf message. */
#ifndef PROTO_WIRE_FRAME_H
#define PROTO_WIRE_FRAME_H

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

static inline struct wire wire_of(ProtobufCBinaryData packed)
{
    return (struct wire){packed.data, packed.data ? packed.data + packed.len : NULL};
}

/* For bytes from elsewhere. Before it allocates, it refuses a message that is nested too deeply, or
 * has more than `max_fields` at all its levels. The caller frees it with message_free(). */
void *message_unpack(const ProtobufCMessageDescriptor *type, struct wire packed, size_t max_fields,
                     struct error *error);

/* Whether bytes that message_unpack() has taken have, at any level, a field that this version does
 * not know. */
bool message_has_unknown_fields(const ProtobufCMessageDescriptor *type, struct wire packed);

/* The caller frees the data, which is NULL if out of memory. */
ProtobufCBinaryData message_pack(const ProtobufCMessage *message);

/* A deep copy, or NULL if out of memory. */
void *message_copy(const ProtobufCMessage *message);
/* Frees a message whose parts all came from malloc. NULL is fine. */
void message_free(void *message);

#endif
