/* What the sizes of a dynamic problem have in common. cuDNN's kernel caches are stored by it, so
 * its spelling never changes. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* The canonical text with its sizes and strides left open. The caller frees it. NULL if out of
 * memory. */
char *topology_of(const char *canonical);

/* A kernel that is right at the size that it was compiled for can be wrong at every other. So a
 * worker passes a kernel cache on only once each of its kernels has been verified at a second size,
 * and such a cache's JSON begins with this key. Earlier versions stored caches without that check.
 */
#define VERIFIED_KERNELS_KEY "verified_at_two_sizes"
#define VERIFIED_KERNELS_START "{\"" VERIFIED_KERNELS_KEY "\":true,"

bool topology_kernels_are_verified(ProtobufCBinaryData kernels);
