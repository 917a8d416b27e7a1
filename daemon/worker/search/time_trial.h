/* This module times a candidate, and watches for two things that spoil a timing: a lowered GPU
 * clock, and noise, which is another process's work on the GPU. The launches and events themselves
 * are in measure/timing.c.
 *
 * The functions that run a trial take the GPU lock, and check no output. They fail if the library
 * refuses the launch or the workspace cannot be allocated. A GPU error ends the process. */
#pragma once

#include "daemon/worker/measure/timing.h"
#include "daemon/worker/search/search_state.h"

/* Launches a built trial for the first time. The timing may include loading its kernel. */
bool time_trial_first_run(struct search *search, struct trial *trial, struct timing *timing,
                          struct error *error);

/* Takes one sample, which is the mean time of `repeats` launches in a row. If the GPU has lowered
 * its clock, an exhaustive search waits for it to recover and takes the sample again. */
bool time_trial_sample(struct search *search, struct trial *trial, int repeats,
                       struct timing *timing, struct error *error);

/* Finds the time with which a verified trial enters the ranking. It times one launch, and then
 * several in a row if they are short and the trial is not hopeless. */
bool time_trial_initial(struct search *search, struct trial *trial, struct timing *timing,
                        struct error *error);

/* Checks for noise if there is a reason to: if `timing` ended late or, where that is NULL, if
 * another program may be on the GPU. The caller holds the GPU lock. */
void time_trial_check_noise(struct search *search, const struct timing *timing);

/* Says whether the search's entry has to be marked as noisy. */
bool time_trial_was_noisy(const struct search *search);
