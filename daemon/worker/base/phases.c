#include "daemon/worker/base/phases.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"

static struct stopwatch {
    enum phase phase;
    double since_us;
    double spent_ms[PHASE_COUNT];
    uint64_t runs;
} watch;

void phases_restart(void)
{
    watch = (struct stopwatch){PHASE_GRAPH, .since_us = clock_us()};
}

enum phase phases_enter(enum phase phase)
{
    enum phase left = watch.phase;
    double now_us = clock_us();

    watch.spent_ms[left] += (now_us - watch.since_us) / 1e3;
    watch.since_us = now_us;
    watch.phase = phase;
    return left;
}

void phases_count_run(void)
{
    watch.runs++;
}

double phases_gpu_ms(void)
{
    phases_enter(watch.phase);
    return watch.spent_ms[PHASE_VERIFYING] + watch.spent_ms[PHASE_TIMING];
}

double phases_busy_ms(void)
{
    double gpu_ms = phases_gpu_ms();

    return gpu_ms + watch.spent_ms[PHASE_GRAPH] + watch.spent_ms[PHASE_HEURISTICS] +
           watch.spent_ms[PHASE_BUILDING];
}

Pretune__Phases *phases_to_message(void)
{
    Pretune__Phases *phases = NEW(Pretune__Phases);

    phases_enter(watch.phase);
    pretune__phases__init(phases);
    phases->graph_ms = watch.spent_ms[PHASE_GRAPH];
    phases->heuristics_ms = watch.spent_ms[PHASE_HEURISTICS];
    phases->building_ms = watch.spent_ms[PHASE_BUILDING];
    phases->verifying_ms = watch.spent_ms[PHASE_VERIFYING];
    phases->timing_ms = watch.spent_ms[PHASE_TIMING];
    phases->waiting_ms = watch.spent_ms[PHASE_WAITING];
    phases->candidates_run = watch.runs;
    return phases;
}
