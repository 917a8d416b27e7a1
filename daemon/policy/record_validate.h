/* This module unpacks and validates a record that comes from outside, as from a bundle or the tier,
 * before it is stored. Records are validated in the same way before they leave the node, so that
 * whatever is written can be read. It keeps no state, and any thread may call it. */
#pragma once

#include "proto/base/error.h"

/* Returns the record, which the caller frees, or NULL if any part is invalid. In its texts for
 * people, what is not printable becomes '?'. A `graph` problem that has a named type by now gets
 * it. */
Pretune__Record *record_validate(ProtobufCBinaryData packed, struct error *error);

/* Returns a valid record as record_validate() does, and sets the status of `flaw` to STATUS_OK. For
 * an invalid one it sets `flaw`, and returns only the key with the valid bans and lifts, or NULL if
 * there are none. */
Pretune__Record *record_validate_parts(ProtobufCBinaryData packed, struct error *flaw);
