/* What a record from a bundle or the tier must be before it is stored. Records are checked
 * in the same way before they leave, so that whatever is written can be read. */
#pragma once

#include "proto/base/error.h"

/* The caller frees the record. In its texts for people, what is not printable becomes '?'. */
Pretune__Record *record_validate(ProtobufCBinaryData packed, struct error *error);

/* The same, but of a record with a flaw it returns the key with the sound bans and lifts, or NULL
 * if there are none. The status of `flaw` is STATUS_OK only if the record is whole. */
Pretune__Record *record_validate_parts(ProtobufCBinaryData packed, struct error *flaw);
