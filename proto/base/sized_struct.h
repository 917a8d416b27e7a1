/* The option structs of the public headers start with their own size, so that they can grow without
 * breaking the ABI. This header reads such a struct, whichever version the caller was compiled
 * with. */
#pragma once

#include <string.h>

#include "proto/base/error.h"

/* Copies into `own` the fields that the caller's version of the struct has, and zeroes the rest.
 * `given` may be NULL. Fails if its size is not set, or if a newer caller has set a field that this
 * version lacks. */
static inline bool sized_read(void *own, size_t own_size, const void *given, struct error *error)
{
    size_t size = given ? *(const size_t *)given : 0;

    memset(own, 0, own_size);
    if (!given)
        return true;
    if (size < sizeof size || size > 4096)
        return fail(error, STATUS_INVALID,
                    "an option struct's size is not set; start from its _INIT macro");
    for (size_t i = own_size; i < size; i++)
        if (((const char *)given)[i])
            return fail(error, STATUS_BAD_VERSION,
                        "an option is set that this version of the library does not know");
    memcpy(own, given, size < own_size ? size : own_size);
    return true;
}
