/* This module tells the daemon what a search is about to do, and which trials it has settled. If
 * the worker then crashes or hangs, the daemon knows which candidate to suspect, and another worker
 * can resume the job.
 *
 * The daemon stores the outcomes that it is told of. So a failure that may be temporary, such as a
 * lack of memory, is never reported as a rejection. */
#pragma once

#include "daemon/worker/measure/timing.h"
#include "daemon/worker/search/search_state.h"
#include "proto/wire/worker_link.h"

/* Reports the next step. `trial` is the one to blame for a fault in it, or NULL. The daemon kills
 * the worker if the next report takes longer than its hang timeout plus the allowance. */
void progress_step(const struct search *search, const struct trial *trial, uint64_t allowance_ms);

/* Enters the phase, and reports a step with the allowance WORKER_SLOW_STEP_MS. */
void progress_slow_step(const struct search *search, enum phase phase, const struct trial *trial);

/* Returns true if the run succeeded, and false if the library refused it. After a GPU error it
 * reports a fault and exits. */
bool progress_check_run(enum run_result result, const struct error *error);

/* Settles the trial, and reports its outcome. */
void progress_settle(struct search *search, struct trial *trial, Pretune__Outcome outcome,
                     const char *reason);

/* Says whether an error in building or running the trial may be temporary, and so says nothing
 * about the trial. Sets search->shortage if it finds that the host or the GPU lacks something. */
bool progress_failure_is_temporary(struct search *search, const struct trial *trial,
                                   const struct error *error);

/* Settles a trial that could not be built or run, or that failed a check. It is rejected unless the
 * failure is temporary. */
void progress_settle_failure(struct search *search, struct trial *trial, const struct error *error);
