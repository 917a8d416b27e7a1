/* This module adds serialized cuDNN execution plans to an entry, so that clients can load a winner
 * and need not build it. A plan is for one exact graph of the problem. Each plan is loaded again
 * here, and a search that measures also verifies what was loaded. The entry owns the plans. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Adds plans for the trials that requests are likely to get, both for the graph that was searched
 * and for the job's exact graph. `ranking` holds the trials of the entry's first candidates, in
 * order. */
void plans_add_winners(struct search *search, const struct trials *ranking, Pretune__Entry *entry);

/* Adds a plan for the job's exact graph to each of the entry's candidates, which are `trials`. */
void plans_add_all(struct search *search, const struct trials *trials, Pretune__Entry *entry);

/* Says whether the trial can have a plan. A rewrite's is that of its inner problem, and is stored
 * only to spare compiling. */
bool plans_are_stored_for(const struct trial *trial);
