/* Hits that have been answered before, as the bytes that were sent. They belong to a slot, and go
 * whenever it changes. */
#ifndef DAEMON_CACHE_RESPONSE_CACHE_H
#define DAEMON_CACHE_RESPONSE_CACHE_H

#include "daemon/cache/index.h"
#include "proto/wire/wire.h"

#define MEMO_MAX_MANNER_BYTES 4096

/* All that an answer depends on, but for the slot and the daemon's settings and GPUs. */
struct memo_key {
    struct wire manner; /* the packed query, without its problems and its deadline */
    uint64_t manner_hash;
    struct wire problem; /* as the client spelt it */
};

struct memo {
    struct memo *next_in_bucket;
    uint64_t hash;
    struct slot *slot;
    struct memo *older; /* of the slot */
    uint32_t manner_bytes, problem_bytes, body_bytes;
    bool is_counted;
    bool has_plan;
    uint8_t bytes[]; /* the body, the manner and the problem */
};

struct memo_key memos_key(struct wire manner);

/* It lasts until control returns to the loop, or the index changes. */
const struct memo *memos_find(const struct memo_key *key);

/* `body` is a response with nothing else in it. The slot must be held. */
void memos_add(struct slot *slot, const struct memo_key *key, const Pretune__Response *body,
               bool is_counted, bool has_plan);

void memos_drop(struct slot *slot);
void memos_drop_all(void);

/* The memory that all of them take. */
size_t memos_bytes(void);

#endif
