/* This module is the exhaustive search. It tries everything that the families list, and then looks
 * for faster knob settings near the fast trials.
 *
 * To expand a trial is to propose its neighbours, which differ from it in one knob, or in two where
 * the library refuses the single change. The expanded trial is their parent, and frontier.c chooses
 * it. Two such best-first searches run side by side, each with a time budget. One covers
 * precompiled kernels and is limited by the GPU. The other covers kernels that must be compiled,
 * and is limited by the host's cores. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* The search must be one that measures. No compile is left running afterwards. */
void knob_search_run(struct search *search);
