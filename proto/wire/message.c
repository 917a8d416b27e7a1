#include "proto/wire/message.h"

#include <stdlib.h>

#include "proto/base/limits.h"

#define TOO_DEEP SIZE_MAX
#define MALFORMED (SIZE_MAX - 1)

/* Returns the number of fields at all levels, or TOO_DEEP or MALFORMED. It stops counting past
 * `most`. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static size_t count_fields(const ProtobufCMessageDescriptor *type, struct wire wire, int depth,
                           size_t most)
{
    size_t count = 0;

    if (depth > MAX_NESTING)
        return TOO_DEEP;
    for (struct wire_field field; count <= most && wire_next(&wire, &field); count++) {
        /* protobuf-c would take such a tag in, and then refuse its own copy of the message. */
        if (field.tag >> 3 == 0 || field.tag > UINT32_MAX)
            return MALFORMED;
        const ProtobufCFieldDescriptor *known =
            (field.tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED
                ? protobuf_c_message_descriptor_get_field(type, (uint32_t)field.tag >> 3)
                : NULL;
        if (!known || known->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        size_t inner = count_fields(known->descriptor, field.bytes, depth + 1, most - count);
        if (inner >= MALFORMED)
            return inner;
        count += inner;
    }
    return count > most || wire.at == wire.end ? count : MALFORMED;
}

void *message_unpack(const ProtobufCMessageDescriptor *type, struct wire packed, size_t max_fields,
                     struct error *error)
{
    size_t count = count_fields(type, packed, 1, max_fields);
    void *message = NULL;

    if (count == TOO_DEEP)
        error_set(error, STATUS_INVALID, "a %s message is nested past the limit of %d levels",
                  type->name, MAX_NESTING);
    else if (count > max_fields && count != MALFORMED)
        error_set(error, STATUS_INVALID, "a %s message has over the limit of %zu fields",
                  type->name, max_fields);
    else if (count == MALFORMED ||
             !(message = protobuf_c_message_unpack(type, NULL, wire_length(packed), packed.at)))
        error_set(error, STATUS_INVALID, "the data does not hold a %s message", type->name);
    return message;
}

/* NOLINTNEXTLINE(misc-no-recursion): message_unpack() has checked the depth */
bool message_has_unknown_fields(const ProtobufCMessageDescriptor *type, struct wire packed)
{
    for (struct wire_field field; wire_next(&packed, &field);) {
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(type, (uint32_t)field.tag >> 3);
        if (!known || (known->type == PROTOBUF_C_TYPE_MESSAGE &&
                       message_has_unknown_fields(known->descriptor, field.bytes)))
            return true;
    }
    return false;
}

ProtobufCBinaryData message_pack(const ProtobufCMessage *message)
{
    uint8_t *packed = malloc(protobuf_c_message_get_packed_size(message) + 1);

    return (ProtobufCBinaryData){packed ? protobuf_c_message_pack(message, packed) : 0, packed};
}

void *message_copy(const ProtobufCMessage *message)
{
    ProtobufCBinaryData packed = message_pack(message);
    void *copy = packed.data
                     ? protobuf_c_message_unpack(message->descriptor, NULL, packed.len, packed.data)
                     : NULL;

    free(packed.data);
    return copy;
}

void message_free(void *message)
{
    if (message)
        protobuf_c_message_free_unpacked(message, NULL);
}
