/* This module accounts for a job's time. The main thread is always in exactly one phase, so the
 * phases add up to the job's duration. The totals are global, and only the main thread may use
 * them. */
#pragma once

#include "proto/pretune.pb-c.h"

enum phase {
    PHASE_GRAPH,      /* reading the problem, and describing it to the libraries */
    PHASE_HEURISTICS, /* and whatever else chooses candidates */
    PHASE_BUILDING,
    PHASE_VERIFYING,
    PHASE_TIMING,
    PHASE_WAITING, /* for the GPU lock */
    PHASE_COUNT
};

/* Sets the totals to zero, and enters PHASE_GRAPH. */
void phases_restart(void);

/* Enters the phase, and returns the one that it leaves. */
enum phase phases_enter(enum phase phase);

/* Counts one more candidate as run. */
void phases_count_run(void);

/* Returns the time spent verifying and timing. */
double phases_gpu_ms(void);

/* Returns the time spent in every phase but PHASE_WAITING. */
double phases_busy_ms(void);

/* The caller frees the message. */
Pretune__Phases *phases_to_message(void);
