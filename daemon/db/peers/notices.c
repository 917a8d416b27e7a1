#include "daemon/db/peers/notices.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/db/peers/peers.h"

/* A transaction that changes more announces that everything has changed. */
#define MAX_NOTED (MAX_NOTICES / 4)

/* In the ring, a notice has its author's number, then its kind, and then a key's hash. */
#define AUTHOR_SHIFT 36
#define KIND_SHIFT 32
#define KIND_MASK 15

/* Only the writer uses these. */
static struct {
    bool kinds[NOTICE_COUNT];
    size_t key_count;
    uint32_t keys[MAX_NOTED];
} noted;

/* Only the loop uses these. */
static struct notice_watcher watcher;
static uint64_t followed;

uint32_t notices_hash(const Pretune__Environment *e, const char *problem)
{
    const char *const texts[] = {e->gpu, e->cudnn_id, e->cublaslt_id, problem};
    uint64_t hash =
        (uint64_t)e->compute_capability << 33 | (uint64_t)e->sm_count << 1 | !!e->profile;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        hash = XXH3_64bits_withSeed(texts[i], strlen(texts[i]), hash);
    return (uint32_t)hash;
}

static uint64_t pack(enum notice kind, uint32_t key_hash)
{
    return (uint64_t)peers_own_number() << AUTHOR_SHIFT | (uint64_t)kind << KIND_SHIFT | key_hash;
}

static enum notice kind_of(uint64_t notice)
{
    return (enum notice)(notice >> KIND_SHIFT & KIND_MASK);
}

static bool is_own(uint64_t notice)
{
    return notice >> AUTHOR_SHIFT == pack(0, 0) >> AUTHOR_SHIFT;
}

/* Says whether a notice after that position may have been overwritten. A writer fills the ring
 * before it raises `announced`, so room for one transaction's notices is counted as used. */
static bool is_overrun(uint64_t position)
{
    return peers_state()->announced - position > MAX_NOTICES - MAX_NOTED - NOTICE_COUNT;
}

/* ---- Announcing this daemon's changes ---- */

void notices_note(enum notice kind, uint32_t key_hash)
{
    if (kind != NOTICE_KEY)
        noted.kinds[kind] = true;
    else if (noted.key_count == MAX_NOTED)
        noted.kinds[NOTICE_EVERYTHING] = true;
    else if (noted.key_count == 0 || noted.keys[noted.key_count - 1] != key_hash)
        noted.keys[noted.key_count++] = key_hash;
}

void notices_confirm(void)
{
    struct peers_state *shared = peers_state();

    memset(noted.kinds, 0, sizeof noted.kinds);
    noted.key_count = 0;
    shared->confirmed = shared->announced;
}

void notices_announce(void)
{
    struct peers_state *shared = peers_state();
    uint64_t position = shared->announced;

    for (enum notice kind = 0; kind < NOTICE_COUNT; kind++)
        if (noted.kinds[kind])
            shared->notices[position++ % MAX_NOTICES] = pack(kind, 0);
    for (size_t i = 0; !noted.kinds[NOTICE_EVERYTHING] && i < noted.key_count; i++)
        shared->notices[position++ % MAX_NOTICES] = pack(NOTICE_KEY, noted.keys[i]);
    shared->announced = position;
}

bool notices_mention(uint64_t position, uint32_t key_hash)
{
    const struct peers_state *shared = peers_state();

    if (is_overrun(position))
        return true;
    for (; position != shared->announced; position++) {
        uint64_t notice = shared->notices[position % MAX_NOTICES];
        if (!is_own(notice) && (kind_of(notice) == NOTICE_EVERYTHING ||
                                (kind_of(notice) == NOTICE_KEY && (uint32_t)notice == key_hash)))
            return true;
    }
    return false;
}

/* ---- Following ---- */

void notices_start(struct notice_watcher given)
{
    watcher = given;
    followed = peers_state()->confirmed;
}

static void pass_on(enum notice kind, uint32_t key_hash)
{
    if (kind == NOTICE_KEY)
        watcher.on_key(key_hash);
    if (kind == NOTICE_EVERYTHING)
        watcher.on_any_key();
    if (kind == NOTICE_EVERYTHING || kind == NOTICE_BACKLOG)
        watcher.on_backlog();
    if (kind == NOTICE_EVERYTHING || kind == NOTICE_LIBRARIES)
        watcher.on_libraries();
}

void notices_follow(void)
{
    const struct peers_state *shared = peers_state();
    uint64_t first = followed;
    uint64_t end = shared->confirmed;

    if (end == first)
        return;
    followed = end;
    bool is_lost = end - first > MAX_NOTICES;
    for (uint64_t position = first; !is_lost && position != end; position++) {
        uint64_t notice = shared->notices[position % MAX_NOTICES];
        if (!is_own(notice))
            pass_on(kind_of(notice), (uint32_t)notice);
    }
    if (is_lost || is_overrun(first))
        pass_on(NOTICE_EVERYTHING, 0);
}

void notices_assume_any_change(void)
{
    pass_on(NOTICE_EVERYTHING, 0);
}

uint64_t notices_position(void)
{
    return followed;
}

bool notices_are_unconfirmed(void)
{
    return peers_state()->confirmed != peers_state()->announced;
}
