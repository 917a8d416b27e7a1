/* This module packs, unpacks, copies and frees protobuf messages. Unpacking enforces limits on size
 * and nesting, which protobuf-c lacks. It keeps no state, and any thread may call it. */
#pragma once

#include "proto/base/error.h"
#include "proto/wire/wire.h"

/* Unpacks bytes that come from outside the process. Before it allocates, it refuses a message that
 * is nested too deeply, or that has more than `max_fields` over all its levels. The caller frees
 * the result with message_free(). */
void *message_unpack(const ProtobufCMessageDescriptor *type, struct wire packed, size_t max_fields,
                     struct error *error);

/* Says whether the message has, at any level, a field that this version does not know.
 * message_unpack() must have accepted the bytes. */
bool message_has_unknown_fields(const ProtobufCMessageDescriptor *type, struct wire packed);

/* Returns the packed message. The caller frees its data, which is NULL if out of memory. */
ProtobufCBinaryData message_pack(const ProtobufCMessage *message);

/* Returns a deep copy, or NULL if out of memory. */
void *message_copy(const ProtobufCMessage *message);

/* Frees a message whose parts all came from malloc(). It accepts NULL. */
void message_free(void *message);
