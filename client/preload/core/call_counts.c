#include "client/preload/core/call_counts.h"

#include <stdlib.h>

#include "client/preload/core/daemon_client.h"

#define GROWTH 4

struct call_counts {
    struct lookup lookup;
    _Atomic uint64_t calls;
};

static struct call_counts *make(const struct lookup *lookup, uint64_t calls)
{
    struct call_counts *counts = malloc(sizeof *counts);

    if (!counts)
        return NULL;
    counts->lookup = *lookup;
    counts->calls = calls;
    if (key_copy(&lookup->key, &counts->lookup.key))
        return counts;
    free(counts);
    return NULL;
}

struct call_counts *call_counts_new(const struct lookup *lookup, const struct decision *decision)
{
    return decision->reports_to_daemon && !lookup->takes_library_choice && !lookup->key.is_opaque
               ? make(lookup, 0)
               : NULL;
}

void call_counts_free(struct call_counts *counts)
{
    if (counts)
        key_free(&counts->lookup.key);
    free(counts);
}

/* A report has the calls since the last one. The lookup has counted as the first call. */
struct call_counts *call_counts_add(struct call_counts *counts)
{
    uint64_t calls = counts ? ++counts->calls : 0;
    uint64_t step = GROWTH;

    while (step < calls)
        step *= GROWTH;
    return calls == step ? make(&counts->lookup, calls - calls / GROWTH) : NULL;
}

void call_counts_send(struct call_counts *report)
{
    if (report)
        daemon_client_send_calls(&report->lookup, report->calls);
    call_counts_free(report);
}
