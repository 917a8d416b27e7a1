/* The key of a record: an entry of which only the type, the problem and the environment count. */
#pragma once

#include "proto/base/error.h"

/* An entry with only those three, which the caller frees. */
Pretune__Entry *record_key_copy(const Pretune__Entry *entry);

/* A checksum of data that is stored for the key. It does not match under any other key. */
uint64_t record_key_checksum(const Pretune__Entry *key, ProtobufCBinaryData data);
