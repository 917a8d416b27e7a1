/* What a record from a bundle or the tier must be before it is stored. */
#ifndef DAEMON_CACHE_VET_H
#define DAEMON_CACHE_VET_H

#include "proto/error.h"

/* The caller frees the record. In its texts for people, what is not printable becomes '?'. */
Pretune__Record *vet_record(ProtobufCBinaryData packed, struct error *error);

#endif
