/* This module measures how much heap memory a block or a protobuf message takes, with malloc's own
 * overhead. The index uses it to stay within its limit. It keeps no state. */
#pragma once

#include <protobuf-c/protobuf-c.h>

/* `block` comes from malloc(), or is NULL. */
size_t heap_size_of_block(const void *block);

/* Counts everything that message_free() would free. `message` may be NULL. */
size_t heap_size_of_message(const ProtobufCMessage *message);
