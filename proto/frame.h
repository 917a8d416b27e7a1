/* Frames: a 4-byte little-endian length, then one protobuf message. */
#ifndef PROTO_FRAME_H
#define PROTO_FRAME_H

#include "proto/error.h"

#define FRAME_HEADER_BYTES 4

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

/* False if out of memory. */
bool frame_append(struct buffer *buffer, const ProtobufCMessage *message);

/* Takes the first frame off the buffer. *message is NULL while the frame is incomplete; otherwise
 * the caller frees it with message_free(). After a failure the stream is of no further use. */
bool frame_take(struct buffer *buffer, const ProtobufCMessageDescriptor *type, size_t max_bytes,
                ProtobufCMessage **message, struct error *error);

/* The caller frees the data, which is NULL if out of memory. */
ProtobufCBinaryData message_pack(const ProtobufCMessage *message);

/* A deep copy, or NULL if out of memory. */
void *message_copy(const ProtobufCMessage *message);
/* Frees a message whose parts all came from malloc. NULL is fine. */
void message_free(void *message);

#endif
