/* This module times the closest contenders again at the end of a search. They run in interleaved
 * rounds, so that a drifting clock slows all of them alike. Each round decides anew which trials
 * take part. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Replaces the time of each trial that takes part with the median of its rounds. A trial whose time
 * came from an earlier search is first built and verified again. */
void retime_contenders(struct search *search);
