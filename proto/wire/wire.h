/* This header steps through the fields of a packed protobuf message without decoding them.
 * message.c uses it to enforce limits on nesting and on the number of fields before protobuf-c,
 * which has none, allocates anything. It never reads outside the range that it is given. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* A range of borrowed bytes. */
struct wire {
    const uint8_t *at;
    const uint8_t *end;
};

struct wire_field {
    uint64_t tag;      /* the field's number times 8, plus its ProtobufCWireType */
    struct wire bytes; /* its value as it is packed, without any length before it */
};

static inline struct wire wire_of(ProtobufCBinaryData packed)
{
    return (struct wire){packed.data, packed.data ? packed.data + packed.len : NULL};
}

static inline size_t wire_length(struct wire wire)
{
    return (size_t)(wire.end - wire.at);
}

/* Takes one variable-length integer off `wire`. */
static inline bool wire_varint(struct wire *wire, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; wire->at < wire->end && shift < 64; shift += 7) {
        uint8_t byte = *wire->at++;
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Takes the first field off `wire`. Returns false at the end, and at a malformed field, which then
 * stays in `wire`. */
static inline bool wire_next(struct wire *wire, struct wire_field *field)
{
    struct wire rest = *wire;
    uint64_t number;

    if (!wire_varint(&rest, &field->tag))
        return false;
    uint64_t type = field->tag & 7;
    const uint8_t *start = rest.at;
    if (type == PROTOBUF_C_WIRE_TYPE_64BIT || type == PROTOBUF_C_WIRE_TYPE_32BIT)
        number = type == PROTOBUF_C_WIRE_TYPE_64BIT ? sizeof(uint64_t) : sizeof(uint32_t);
    else if (type > PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !wire_varint(&rest, &number))
        return false;
    if (type == PROTOBUF_C_WIRE_TYPE_VARINT)
        field->bytes = (struct wire){start, rest.at};
    else if (number <= wire_length(rest))
        field->bytes = (struct wire){rest.at, rest.at + number};
    else
        return false;
    wire->at = field->bytes.end;
    return true;
}
