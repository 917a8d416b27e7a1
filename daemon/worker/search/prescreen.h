/* This module gives each guess of the knob search a rough timing before anything is verified. The
 * knob search tries hundreds of guesses and nearly all of them lose, so this saves most of their
 * cost. A guess that loses here is neither recorded nor served. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Times a built guess, and passes it to verify_trial_and_time() only if it could win some request.
 * Otherwise the guess is rejected, and keeps its rough time in `prescreen_us`. A careful job skips
 * the rough timing. */
void prescreen_trial(struct search *search, struct trial *trial);
