#include "daemon/schedule/workers/backoff.h"

#include <inttypes.h>
#include <sys/param.h>
#include <utlist.h>

#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define FREE_FAILURES 2
#define FIRST_PAUSE_MS INT64_C(1000)
#define LONGEST_PAUSE_MS 60000

struct backoff {
    const void *gpu_queue, *libraries;
    unsigned failures; /* in a row */
    int64_t until_ms;
    struct error last;
    struct backoff *next;
};

static struct backoff *known;

struct backoff *backoff_of(const void *gpu_queue, const void *libraries)
{
    struct backoff *found = known;

    while (found && (found->gpu_queue != gpu_queue || found->libraries != libraries))
        found = found->next;
    if (!found) {
        found = NEW(struct backoff);
        found->gpu_queue = gpu_queue;
        found->libraries = libraries;
        LL_PREPEND(known, found);
    }
    return found;
}

bool backoff_allows(const struct backoff *backoff, struct error *error)
{
    int64_t left_ms = backoff->until_ms - clock_ms();

    return backoff->failures <= FREE_FAILURES || left_ms <= 0 ||
           fail(error, backoff->last.status,
                "%s (%u times in a row, so none is started for %" PRId64 " s or until a reload)",
                backoff->last.message, backoff->failures, howmany(left_ms, 1000));
}

void backoff_note(struct backoff *backoff, const struct error *failure)
{
    backoff->failures = failure ? backoff->failures + 1 : 0;
    if (backoff->failures <= FREE_FAILURES)
        return;
    unsigned doublings = MIN(backoff->failures - FREE_FAILURES - 1, 16);
    backoff->until_ms = clock_ms() + MIN(FIRST_PAUSE_MS << doublings, LONGEST_PAUSE_MS);
    backoff->last = *failure;
}

void backoff_forget_all(void)
{
    for (struct backoff *each = known; each; each = each->next)
        each->failures = 0;
}
