/* A fingerprint stands for what the descriptors of a cuBLASLt call hold. Reading each attribute
 * takes over a microsecond in all, and this takes a tenth of that.
 *
 * A descriptor is a flat struct that a program may keep on its stack. Its padding holds anything,
 * so only the bytes count that the library sets in a new one. The module finds those once for each
 * library, and keeps them for the life of the process. Any thread may call it.
 *
 * Newer libraries have added to the structs, and a program that was compiled earlier has no room
 * for the additions. So those are outside the fingerprint, and only the library reads them. */
#pragma once

#include "client/preload/cublas/lt_query.h"

#define LT_MOST_WORDS 64 /* of a descriptor; cuBLASLt 13.11 uses 29 at most */

struct lt_fingerprint {
    uint64_t low, high;
};

/* Only the alignment of `bias`, which is the operation's, goes into the fingerprint. Returns false
 * if the library cannot make descriptors of the usual sizes. */
bool lt_fingerprint_of(enum hook hook, const struct vendor *vendor,
                       const struct lt_arguments *arguments, const void *bias,
                       struct lt_fingerprint *fingerprint);

/* Makes a new descriptor, and inverts each of its bits that is outside the fingerprint. An
 * attribute that does not have its default there is therefore outside too. */
void lt_fingerprint_make_probe(const struct vendor *vendor, enum lt_object kind,
                               uint64_t probe[LT_MOST_WORDS]);
