#include "daemon/schedule/workers/backoff.h"

#include <inttypes.h>
#include <sys/param.h>
#include <utlist.h>

#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define FREE_FAILURES 2
#define FIRST_PAUSE_MS INT64_C(1000)
#define LONGEST_PAUSE_MS 60000

static struct known_backoff {
    struct backoff backoff;
    const void *gpu_queue, *libraries;
    struct known_backoff *next;
} * known;

static unsigned era;

bool backoff_allows(const struct backoff *backoff, struct error *error)
{
    int64_t left_ms = backoff->until_ms - clock_ms();

    return backoff->era != era || left_ms <= 0 ||
           fail(error, backoff->last.status,
                "%s (%u times in a row, so none is started for %" PRId64 " s or until a reload)",
                backoff->last.message, backoff->failures, howmany(left_ms, 1000));
}

void backoff_note(struct backoff *backoff, const struct error *failure)
{
    if (!failure || backoff->era != era)
        *backoff = (struct backoff){.era = era};
    if (!failure)
        return;
    backoff->last = *failure;
    if (++backoff->failures <= FREE_FAILURES)
        return;
    unsigned doublings = MIN(backoff->failures - FREE_FAILURES - 1, 16);
    backoff->until_ms = clock_ms() + MIN(FIRST_PAUSE_MS << doublings, LONGEST_PAUSE_MS);
}

struct backoff *backoff_of(const void *gpu_queue, const void *libraries)
{
    struct known_backoff *found = known;

    while (found && (found->gpu_queue != gpu_queue || found->libraries != libraries))
        found = found->next;
    if (!found) {
        found = NEW(struct known_backoff);
        found->gpu_queue = gpu_queue;
        found->libraries = libraries;
        LL_PREPEND(known, found);
    }
    return &found->backoff;
}

void backoff_forget_all(void)
{
    era++;
}
