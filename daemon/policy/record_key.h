/* This module copies and hashes the key of a record. A key is held as an entry of which only the
 * type, the problem and the environment count. Any thread may call it. */
#pragma once

#include "proto/base/error.h"

/* Returns an entry with only those three fields, which the caller frees. */
Pretune__Entry *record_key_copy(const Pretune__Entry *entry);

/* Returns a checksum for data that is stored under the key. It does not match under any other
 * key. */
uint64_t record_key_checksum(const Pretune__Entry *key, ProtobufCBinaryData data);
