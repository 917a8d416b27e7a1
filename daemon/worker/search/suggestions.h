/* This module tries the candidates that the families have listed, in the order of their lists.
 * Later ones compile while earlier ones are measured. selection.c decides which are worth
 * trying. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Tries the deferred trials that the effort calls for, within a budget of GPU time. If the job's
 * constraints then allow no ranked trial, it goes on until they do or none is left. No trial is
 * left unconfirmed. */
void suggestions_try(struct search *search, Pretune__Effort effort);

/* Builds one trial, or waits for its compile, and settles it. A search that does not measure ranks
 * the trial without running it. */
void suggestions_try_one(struct search *search, struct trial *trial);
