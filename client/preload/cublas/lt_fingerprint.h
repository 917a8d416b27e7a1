/* A fingerprint stands for all that the descriptors of a cuBLASLt call hold. Reading each attribute
 * takes over a microsecond in all, and this takes a tenth of that.
 *
 * A descriptor is a flat struct that a program may keep on its stack. Its padding holds anything,
 * so only the bytes count that the library sets in a new one. The module finds those once for each
 * library, and keeps them for the life of the process. Any thread may call it. */
#pragma once

#include "client/preload/cublas/lt_query.h"

struct lt_fingerprint {
    uint64_t low, high;
};

/* Only the alignment of `bias`, which is the operation's, goes into the fingerprint. Returns false
 * if the library's descriptors are too large. */
bool lt_fingerprint_of(enum hook hook, const struct vendor *vendor,
                       const struct lt_arguments *arguments, const void *bias,
                       struct lt_fingerprint *fingerprint);
