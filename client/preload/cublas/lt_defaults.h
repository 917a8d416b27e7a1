/* The attributes of cuBLASLt's descriptors that a problem has no word for. They are found by asking
 * the program's own library, so those of a newer one are among them. A query is a plain product
 * only if each has the value that it has in a new descriptor. Any thread may call these. */
#pragma once

#include "client/gpu/runtime/vendor.h"
#include "client/preload/core/hooks.h"

enum lt_object {
    LT_OPERATION,
    LT_LAYOUT,
    LT_PREFERENCE,
    LT_OBJECT_COUNT
};

/* An attribute of up to 8 bytes. */
int64_t lt_attribute(const struct vendor *vendor, enum lt_object kind, void *object, int name,
                     size_t bytes);

/* For the library behind the hook. */
bool lt_has_defaults(enum hook hook, const struct vendor *vendor, enum lt_object kind,
                     void *object);
