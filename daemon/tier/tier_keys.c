#include "daemon/tier/tier_keys.h"

#include <inttypes.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/settings/settings.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"

char *tier_keys_of_slot(const char *kind, const struct slot *slot)
{
    XXH128_hash_t hash = XXH3_128bits(slot->key, strlen(slot->key));

    return must_format("%s:%d:%s:%016" PRIx64 "%016" PRIx64, settings.tier.prefix, BUNDLE_VERSION,
                       kind, hash.high64, hash.low64);
}

char *tier_keys_of_changes(void)
{
    return must_format("%s:%d:changes", settings.tier.prefix, BUNDLE_VERSION);
}
