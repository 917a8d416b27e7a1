/* This module turns a finished search into the message that answers its job. The caller frees each
 * message. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Returns the entry of a search: the ranking, then the unranked trials that are worth recording,
 * the winners' plans, and what the problem would cost a program without pretune. Making the plans
 * may build and run trials. */
Pretune__Entry *result_of_search(struct search *search);

/* Returns an entry that holds only these trials, and no plans. */
Pretune__Entry *result_of_trials(struct search *search, const struct trials *trials);

/* Returns the problem's engines, each with its best trial and the ranges of its knobs. Pinned
 * engines come first, then the ranked ones, then the untried ones, and then the rest. */
Pretune__Engines *result_of_engines(struct search *search);
