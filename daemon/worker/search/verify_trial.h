/* This module verifies a candidate, and is the only one that ranks a candidate which has run. A
 * trial goes through these steps:
 *
 *   1. It runs on random inputs, and its output is compared with the reference.
 *   2. time_trial.c times it.
 *   3. The output of a later run is checked too. If the bits differ, it is nondeterministic.
 *   4. It is confirmed on other inputs, where the problem calls for that.
 *
 * Changing the inputs is costly, so step 4 runs for many trials at once. Until then a trial is
 * ranked but `unconfirmed`, and the daemon is not told of it. A GPU error, a write out of bounds
 * and a suggestion's wrong result are faults, which end the process. The comparison itself is in
 * measure/verifier.c. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Takes the GPU lock, allocates the search's test buffers and computes the reference. Fails if the
 * GPU has no room for them. search_run() frees them whatever the result. */
bool verify_trial_set_up(struct search *search, struct error *error);

/* Runs steps 1 to 3 on a built trial, and settles it. verify_trial_confirm() must follow before the
 * ranking is used. */
void verify_trial_and_time(struct search *search, struct trial *trial);

/* Runs step 4 on every unconfirmed trial: with NaN in inputs that must not be read, on whole
 * numbers, and in a matrix product's scaled form. The inputs are random again afterwards. */
void verify_trial_confirm(struct search *search);

/* Runs another op of a ranked trial, such as one loaded from its plan, and says whether the output
 * is accurate. A wrong result is a fault even if the trial is a guess. */
bool verify_trial_op(struct search *search, struct trial *trial, pretune_op *op,
                     struct error *error);
