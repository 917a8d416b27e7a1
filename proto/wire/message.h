/* This module packs, unpacks, copies and frees protobuf messages. Unpacking enforces limits on size
 * and nesting, which protobuf-c lacks. It keeps no state, and any thread may call it. */
#pragma once

#include "proto/base/error.h"
#include "proto/wire/wire.h"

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
