/* Where the main thread's time goes. It is always in one phase, so the phases add up to the job. */
#pragma once

#include "proto/pretune.pb-c.h"

enum phase {
    PHASE_GRAPH,
    PHASE_HEURISTICS, /* and whatever else chooses candidates */
    PHASE_BUILDING,
    PHASE_VERIFYING,
    PHASE_TIMING,
    PHASE_WAITING,
    PHASE_COUNT
};

void phases_restart(void);

/* Returns the phase that it leaves. */
enum phase phase_enter(enum phase phase);
void phases_count_run(void);

/* The time in which the job has had the GPU, and that in which it has not waited for it. */
double phases_gpu_ms(void);
double phases_busy_ms(void);

/* The caller frees the message. */
Pretune__Phases *phases_to_message(void);
