/* The topology of a dynamic problem is its canonical text with the sizes left open, so it is what
 * all sizes of the problem have in common. cuDNN's kernel caches are stored under it, so its
 * spelling never changes. This module computes it, and keeps no state. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* Returns the topology, which the caller frees, or NULL if out of memory. */
char *topology_of(const char *canonical);

/* A kernel that is right at the size that it was compiled for can be wrong at every other. So a
 * worker passes a kernel cache on only once each of its kernels has been verified at a second size,
 * and such a cache's JSON begins with this key. A stored cache without it has not had that
 * check. */
#define VERIFIED_KERNELS_KEY "verified_at_two_sizes"
#define VERIFIED_KERNELS_START "{\"" VERIFIED_KERNELS_KEY "\":true,"

bool topology_kernels_are_verified(ProtobufCBinaryData kernels);
