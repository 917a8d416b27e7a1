#include "client/preload/core/call_counts.h"

#include <stdlib.h>

#include "client/preload/core/call_kind.h"
#include "client/preload/core/daemon_client.h"
#include "client/preload/core/settings.h"

#define GROWTH_BITS 2
#define GROWTH (1 << GROWTH_BITS)

struct call_counts {
    struct call_count *in_run; /* may be NULL */
    bool reports;
    _Atomic uint64_t calls;
    struct lookup lookup;
};

static struct call_counts *make(const struct lookup *lookup, uint64_t calls)
{
    struct call_counts *counts = malloc(sizeof *counts);

    if (!counts)
        return NULL;
    *counts = (struct call_counts){.calls = calls, .lookup = *lookup};
    if (key_copy(&lookup->key, &counts->lookup.key))
        return counts;
    free(counts);
    return NULL;
}

static struct call_count *find_in_run(const struct call_kind *kind)
{
    static _Atomic(struct call_set *) own_set;
    struct run_calls *table = &settings_get()->counters->calls;

    if (!own_set)
        own_set = run_calls_join(table);
    return run_calls_count_of(table, own_set, kind);
}

/* The daemon hears of the calls only if tuning could make them faster. */
struct call_counts *call_counts_new(const struct lookup *lookup, const struct decision *decision,
                                    const struct listed_candidate *candidate)
{
    bool reports =
        decision->reports_to_daemon && !lookup->takes_library_choice && !lookup->key.is_opaque;
    bool is_in_run = settings_get()->run_folder && lookup->key.canonical;
    struct call_counts *counts = reports || is_in_run ? make(lookup, 0) : NULL;

    if (!counts)
        return NULL;
    struct call_kind kind = call_kind_of(lookup, decision, candidate);
    counts->in_run = is_in_run ? find_in_run(&kind) : NULL;
    counts->reports = reports;
    return counts;
}

struct call_count *call_counts_in_run(const struct call_counts *counts)
{
    return counts ? counts->in_run : NULL;
}

void call_counts_free(struct call_counts *counts)
{
    if (counts)
        key_free(&counts->lookup.key);
    free(counts);
}

static bool is_report_due(uint64_t calls)
{
    return calls >= GROWTH && !(calls & (calls - 1)) && __builtin_ctzll(calls) % GROWTH_BITS == 0;
}

/* A report has the calls since the last one. The lookup has counted as the first call. */
struct call_counts *call_counts_add(struct call_counts *counts)
{
    uint64_t calls = counts && counts->reports ? ++counts->calls : 0;

    if (counts && counts->in_run)
        counts->in_run->calls++;
    return is_report_due(calls) ? make(&counts->lookup, calls - calls / GROWTH) : NULL;
}

void call_counts_send(struct call_counts *report)
{
    if (report)
        daemon_client_send_calls(&report->lookup, report->calls);
    call_counts_free(report);
}
