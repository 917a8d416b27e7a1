#include "daemon/policy/record_key.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "proto/base/memory.h"
#include "proto/wire/message.h"

Pretune__Entry *record_key_copy(const Pretune__Entry *entry)
{
    Pretune__Entry key = PRETUNE__ENTRY__INIT;

    key.type = entry->type;
    key.problem = entry->problem;
    key.environment = entry->environment;
    return must(message_copy(&key.base));
}

uint64_t record_key_checksum(const Pretune__Entry *key, ProtobufCBinaryData data)
{
    const Pretune__Environment *e = key->environment;
    char *text =
        must_format("%s\n%u %u %d %s %s\n%s\n%s", e->gpu, e->compute_capability, e->sm_count,
                    e->profile, e->cudnn_id, e->cublaslt_id, key->type, key->problem);
    uint64_t seed = XXH3_64bits(text, strlen(text));

    free(text);
    return XXH3_64bits_withSeed(data.data, data.len, seed);
}
