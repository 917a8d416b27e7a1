/* This module runs one job from the daemon. Most jobs tune a problem, in these steps:
 *
 *   1. listings.c      The families list their candidates.
 *   2. suggestions.c   The listed candidates are tried. An exhaustive search also changes their
 *                      knobs, in knob_search.c. To try a candidate is to build it (build.c),
 *                      verify it (verify_trial.c) and time it (time_trial.c).
 *   3. retime.c        The closest contenders are timed again.
 *   4. result.c        The ranking becomes an entry, with the winners' plans.
 *
 * Other jobs only build plans, try one candidate that a user chose, or list the problem's
 * engines. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Runs the job on the main thread, and reports its progress and then its result or failure to the
 * daemon. The job's GPU memory is free again before that last report. A fault ends the process. */
void search_run(struct worker *worker, const Pretune__Job *job);
