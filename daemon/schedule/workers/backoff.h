/* This module keeps the daemon from starting, over and over, a worker that cannot start. After the
 * third failure in a row no worker is started for a second, and the pause doubles with each further
 * failure, up to a minute. A request that needs the worker meanwhile fails at once with its last
 * error. Call it only on the loop's thread. */
#pragma once

#include "proto/base/error.h"

/* Returns the record of failed starts for the workers of one GPU with one set of libraries. The
 * pointers are only compared, and both are NULL for the worker that looks for GPUs. The record
 * lives as long as the daemon. */
struct backoff *backoff_of(const void *gpu_queue, const void *libraries);

/* Says whether a worker may be started now. If not, `error` repeats the last failure. */
bool backoff_allows(const struct backoff *backoff, struct error *error);

/* Records how a start went. `failure` is NULL after a success, which empties the record. */
void backoff_note(struct backoff *backoff, const struct error *failure);

/* Ends every pause, for when the cause may have been mended. */
void backoff_forget_all(void);
