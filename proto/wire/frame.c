#include "proto/wire/frame.h"

#include <stdlib.h>

#include "proto/base/text.h"

bool buffer_reserve(struct buffer *buffer, size_t bytes)
{
    if (buffer->capacity - buffer->end >= bytes)
        return true;
    if (buffer->start > 0) {
        buffer->end -= buffer->start;
        memmove(buffer->data, buffer->data + buffer->start, buffer->end);
        buffer->start = 0;
        if (buffer->capacity - buffer->end >= bytes)
            return true;
    }
    size_t capacity = 2 * buffer->end + bytes;
    uint8_t *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

bool frame_append(struct buffer *buffer, const ProtobufCMessage *message)
{
    size_t bytes = protobuf_c_message_get_packed_size(message);

    if (!buffer_reserve(buffer, FRAME_HEADER_BYTES + bytes))
        return false;
    frame_put_header(buffer->data + buffer->end, bytes);
    protobuf_c_message_pack(message, buffer->data + buffer->end + FRAME_HEADER_BYTES);
    buffer->end += FRAME_HEADER_BYTES + bytes;
    return true;
}

bool frame_take(struct buffer *buffer, size_t max_bytes, struct wire *body, struct error *error)
{
    size_t held = buffer->end - buffer->start;
    uint32_t header;

    *body = (struct wire){0};
    if (held < FRAME_HEADER_BYTES)
        return true;
    memcpy(&header, buffer->data + buffer->start, FRAME_HEADER_BYTES);
    size_t bytes = le32toh(header);
    if (bytes > max_bytes)
        return fail(error, STATUS_INVALID, "a frame of %zu bytes is over the limit of %s", bytes,
                    text_size(max_bytes).text);
    if (held - FRAME_HEADER_BYTES < bytes)
        return true;

    body->at = buffer->data + buffer->start + FRAME_HEADER_BYTES;
    body->end = body->at + bytes;
    buffer->start += FRAME_HEADER_BYTES + bytes;
    if (buffer->start == buffer->end)
        buffer->start = buffer->end = 0;
    return true;
}
