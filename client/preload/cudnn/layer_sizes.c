#include "client/preload/cudnn/layer_sizes.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "proto/problem/key.h"
#include "proto/problem/topology.h"

#define SLOTS 4096
#define HAS_SEVERAL UINT32_MAX

/* A slot has a topology's hash in its upper half. The lower has the hash of the layer's only
 * problem, or HAS_SEVERAL. */
static _Atomic uint64_t slots[SLOTS];

enum layer_size layer_sizes_add(const char *canonical)
{
    char *topology = topology_of(canonical);
    uint64_t hash = key_hash(topology ? topology : canonical);
    _Atomic uint64_t *slot = &slots[hash % SLOTS];
    uint64_t only = hash << 32 | key_hash(canonical);
    uint64_t several = hash << 32 | HAS_SEVERAL;
    uint64_t known = *slot;

    free(topology);
    if (known >> 32 != hash || known == only) {
        *slot = only;
        return LAYER_FIRST_SIZE;
    }
    return atomic_exchange(slot, several) == several ? LAYER_LATER_SIZE : LAYER_SECOND_SIZE;
}
