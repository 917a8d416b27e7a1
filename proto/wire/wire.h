/* A packed message's fields, read in place. protobuf-c allocates for each one, which is most of
 * what a hit would cost, and it has no limit on nesting. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum wire_type {
    WIRE_NUMBER = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

/* The bytes that are left. They are only borrowed. */
struct wire {
    const uint8_t *at;
    const uint8_t *end;
};

struct wire_field {
    uint64_t tag;
    uint64_t value; /* a number, or a fixed one's bits */
    struct wire bytes;
};

static inline size_t wire_length(struct wire wire)
{
    return (size_t)(wire.end - wire.at);
}

static inline bool wire_number(struct wire *wire, uint64_t *number)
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

static inline bool wire_take(struct wire *wire, uint64_t bytes, struct wire *taken)
{
    if (bytes > wire_length(*wire))
        return false;
    *taken = (struct wire){wire->at, wire->at + bytes};
    wire->at += bytes;
    return true;
}

static inline bool wire_value(struct wire *wire, struct wire_field *field)
{
    switch (field->tag & 7) {
    case WIRE_NUMBER:
        return wire_number(wire, &field->value);
    case WIRE_BYTES:
        return wire_number(wire, &field->value) && wire_take(wire, field->value, &field->bytes);
    case WIRE_FIXED64:
        if (!wire_take(wire, sizeof field->value, &field->bytes))
            return false;
        memcpy(&field->value, field->bytes.at, sizeof field->value);
        field->value = le64toh(field->value);
        return true;
    default:
        return (field->tag & 7) == WIRE_FIXED32 && wire_take(wire, sizeof(uint32_t), &field->bytes);
    }
}

/* False at the end, and at a malformed field, which is then left. */
static inline bool wire_next(struct wire *wire, struct wire_field *field)
{
    struct wire rest = *wire;

    *field = (struct wire_field){0};
    if (!wire_number(&rest, &field->tag) || !wire_value(&rest, field))
        return false;
    *wire = rest;
    return true;
}
