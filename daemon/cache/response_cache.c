#include "daemon/cache/response_cache.h"

#include <utlist.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/base/heap_size.h"
#include "daemon/cache/index_limit.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"

#define MEMOS_PER_SLOT 8
#define MAX_BODY_BYTES (256 * KIB)

/* uthash wants a key in one piece, and a batch shares the manner among its problems. */
static struct memo **buckets;
static size_t bucket_count; /* a power of two */
static size_t memo_count;
static size_t total_bytes;

struct memo_key memos_key(struct wire manner)
{
    return (struct memo_key){manner, .manner_hash = XXH3_64bits(manner.at, wire_length(manner))};
}

static uint64_t hash_of(const struct memo_key *key)
{
    return XXH3_64bits(key->problem.at, wire_length(key->problem)) ^ key->manner_hash;
}

static struct memo **bucket_of(uint64_t hash)
{
    return &buckets[hash & (bucket_count - 1)];
}

static bool is_same(const uint8_t *bytes, size_t length, struct wire wire)
{
    return length == wire_length(wire) && memcmp(bytes, wire.at, length) == 0;
}

const struct memo *memos_find(const struct memo_key *key)
{
    uint64_t hash = hash_of(key);

    for (const struct memo *memo = buckets ? *bucket_of(hash) : NULL; memo;
         memo = memo->next_in_bucket) {
        const uint8_t *manner = memo->bytes + memo->body_bytes;
        if (memo->hash == hash && is_same(manner, memo->manner_bytes, key->manner) &&
            is_same(manner + memo->manner_bytes, memo->problem_bytes, key->problem))
            return memo;
    }
    return NULL;
}

static void grow(void)
{
    struct memo **old = buckets;
    size_t old_count = bucket_count;

    bucket_count = old_count ? 2 * old_count : 256;
    buckets = NEW_ARRAY(struct memo *, bucket_count);
    for (size_t i = 0; i < old_count; i++) {
        for (struct memo *next, *memo = old[i]; memo; memo = next) {
            next = memo->next_in_bucket;
            LL_PREPEND2(*bucket_of(memo->hash), memo, next_in_bucket);
        }
    }
    free(old);
}

static void drop_from(struct memo **first)
{
    while (*first) {
        struct memo *memo = *first;
        struct memo **link = bucket_of(memo->hash);
        while (*link != memo)
            link = &(*link)->next_in_bucket;
        *link = memo->next_in_bucket;
        *first = memo->older;
        memo_count--;
        total_bytes -= heap_size_of_block(memo);
        free(memo);
    }
}

void memos_add(struct slot *slot, const struct memo_key *key, const Pretune__Response *body,
               bool is_counted, bool has_plan)
{
    size_t body_bytes = pretune__response__get_packed_size(body);
    size_t manner_bytes = wire_length(key->manner);
    size_t problem_bytes = wire_length(key->problem);

    if (slot->state != SLOT_READ || body_bytes > MAX_BODY_BYTES || memos_find(key))
        return;
    struct memo *memo = must(malloc(sizeof *memo + body_bytes + manner_bytes + problem_bytes));
    *memo = (struct memo){.hash = hash_of(key),
                          .slot = slot,
                          .manner_bytes = (uint32_t)manner_bytes,
                          .problem_bytes = (uint32_t)problem_bytes,
                          .body_bytes = (uint32_t)body_bytes,
                          .is_counted = is_counted,
                          .has_plan = has_plan};
    pretune__response__pack(body, memo->bytes);
    memcpy(mempcpy(memo->bytes + body_bytes, key->manner.at, manner_bytes), key->problem.at,
           problem_bytes);
    if (++memo_count > bucket_count)
        grow();
    total_bytes += heap_size_of_block(memo);
    index_limit_note_growth(heap_size_of_block(memo));
    LL_PREPEND2(*bucket_of(memo->hash), memo, next_in_bucket);
    LL_PREPEND2(slot->memos, memo, older);

    struct memo **past_limit = &slot->memos;
    for (int i = 0; *past_limit && i < MEMOS_PER_SLOT; i++)
        past_limit = &(*past_limit)->older;
    drop_from(past_limit);
}

void memos_drop(struct slot *slot)
{
    drop_from(&slot->memos);
}

void memos_drop_all(void)
{
    for (size_t i = 0; i < bucket_count; i++)
        while (buckets[i])
            memos_drop(buckets[i]->slot);
}

size_t memos_bytes(void)
{
    return total_bytes + bucket_count * sizeof(struct memo *);
}
