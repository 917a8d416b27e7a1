/* This module builds trials, which gives each an op that can be launched. cuDNN compiles some
 * candidates at run time. Those are built on a pool of threads, while the main thread goes on
 * measuring.
 *
 * The search owns the pool until build_stop(). The functions below are for the main thread, and the
 * pool's threads never touch a trial or the search. The main thread gives back the GPU lock before
 * it compiles or waits for a compile. */
#pragma once

#include "daemon/worker/search/search_state.h"

/* Queues the trial for the pool if it needs compiling, and sets trial->build. Does nothing if the
 * trial is built or queued already, if the job is careful, or if no thread can be started. */
void build_start(struct search *search, struct trial *trial);

/* Makes sure that the trial has an op: waits for the pool if the trial is there, and otherwise
 * builds on this thread. A failure leaves the trial unsettled. */
bool build_op(struct search *search, struct trial *trial, struct error *error);

/* Calls build_op(), and then records the op's workspace size or settles the trial as failed. */
bool build_trial(struct search *search, struct trial *trial);

/* Returns a trial that the pool has finished, which the caller passes to build_trial(), or NULL.
 * With `wait`, it returns NULL only if the pool has no trials. */
struct trial *build_next(struct search *search, bool wait);

/* Waits for the running compiles, discards every build that was not collected, and frees the pool.
 * It may be called again. */
void build_stop(struct search *search);
