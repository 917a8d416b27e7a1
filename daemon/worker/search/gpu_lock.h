/* This module takes and gives back the lock that lets a worker run kernels on its GPU. The daemon
 * grants it to one of a GPU's workers at a time, so that one measures while the others list and
 * compile. Taking a lock that is held, or giving back one that is not, does nothing. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Blocks until the daemon grants the lock. */
void gpu_lock_take(struct search *search);

/* Takes the lock, and reports a step of verification that belongs to no candidate. */
void gpu_lock_take_for_check(struct search *search);

/* Takes the lock, reports that the trial is about to run, and reserves the workspace of `op`. Fails
 * if the workspace cannot be allocated. */
bool gpu_lock_take_for_run(struct search *search, const struct trial *trial, const pretune_op *op,
                           enum phase phase, struct error *error);

/* Also frees a large workspace, since the next worker may need the memory. */
void gpu_lock_give_back(struct search *search);

/* Gives the lock back if it has been held for long. Callers use it between trials. */
void gpu_lock_yield(struct search *search);
