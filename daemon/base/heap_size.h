/* How much of the heap a thing takes, as malloc has handed it out. */
#pragma once

#include <protobuf-c/protobuf-c.h>

/* Both take NULL. The second counts all that message_free() would free. */
size_t heap_size_of_block(const void *block);
size_t heap_size_of_message(const ProtobufCMessage *message);
