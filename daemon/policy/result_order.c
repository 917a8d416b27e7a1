#include "daemon/policy/result_order.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/policy/family_versions.h"
#include "daemon/policy/stored_plans.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

#define LESSER_WINS COMPARE

/* Unlike the macro, it computes each hash once. */
static int order_by_hash(uint64_t a, uint64_t b)
{
    return LESSER_WINS(a, b);
}

int result_order_by_origin(const Pretune__Entry *a, const Pretune__Entry *b)
{
    const int steps[] = {
        LESSER_WINS(b->pinned_unix_ms, a->pinned_unix_ms),
        LESSER_WINS(b->generation, a->generation),
        LESSER_WINS(b->effort, a->effort),
        LESSER_WINS(family_versions_width(b), family_versions_width(a)),
        LESSER_WINS(a->noisy, b->noisy),
        LESSER_WINS(a->created_unix_ms, b->created_unix_ms),
        LESSER_WINS(b->revision, a->revision),
    };

    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i])
            return steps[i];
    return 0;
}

static uint64_t hash_of(const ProtobufCMessage *message)
{
    ProtobufCBinaryData packed = message_pack(message);
    uint64_t hash = XXH3_64bits(must(packed.data), packed.len);

    free(packed.data);
    return hash;
}

/* The hash is the same wherever an operator's bans or the errata have moved the candidates. */
static uint64_t hash_ranking(const Pretune__Entry *entry)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *whole = entry->candidates[i];
        Pretune__Candidate part = PRETUNE__CANDIDATE__INIT;
        part.family = whole->family;
        part.algo_id = whole->algo_id;
        part.n_knobs = whole->n_knobs;
        part.knobs = whole->knobs;
        part.standing = whole->standing;
        part.time_us = whole->time_us;
        part.pinned = whole->pinned;
        sum += hash_of(&part.base);
    }
    return sum;
}

static uint64_t hash_all_but_plans(const Pretune__Entry *entry)
{
    Pretune__Entry part = *entry;

    part.environment = NULL;
    part.n_plans = 0;
    part.outdated = false;
    return hash_of(&part.base);
}

int result_order_by_result(const Pretune__Entry *a, const Pretune__Entry *b)
{
    int order = result_order_by_origin(a, b);

    return order ? order : order_by_hash(hash_ranking(a), hash_ranking(b));
}

/* Refines result_order_by_result() by everything but the plans. */
static int order_totally(const Pretune__Entry *a, const Pretune__Entry *b)
{
    int order = result_order_by_result(a, b);

    /* Building more plans adds to the tuning time, so the larger one belongs to the later copy. */
    if (!order)
        order = LESSER_WINS(b->tuning_ms, a->tuning_ms);
    return order ? order : order_by_hash(hash_all_but_plans(a), hash_all_but_plans(b));
}

Pretune__Entry *result_order_join(Pretune__Entry *ours, Pretune__Entry *theirs, bool *changed)
{
    bool theirs_win = order_totally(theirs, ours) < 0;
    Pretune__Entry *winner = theirs_win ? theirs : ours;

    *changed = theirs_win;
    stored_plans_arrange(theirs);
    if (result_order_by_result(theirs, ours) == 0) {
        stored_plans_arrange(ours);
        uint64_t before = stored_plans_fingerprint(ours);
        stored_plans_unite(winner, theirs_win ? ours : theirs);
        *changed |= stored_plans_fingerprint(winner) != before;
    }
    return winner;
}

bool result_order_extends(const Pretune__Entry *a, const Pretune__Entry *b)
{
    return a->pinned_unix_ms == b->pinned_unix_ms && a->generation == b->generation &&
           a->created_unix_ms == b->created_unix_ms && a->effort >= b->effort &&
           a->revision > b->revision;
}
