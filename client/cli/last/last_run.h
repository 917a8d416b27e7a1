/* This module keeps the view (run_view.h) of the user's last run on this node. It is one file
 * beside the user's default database, which only that user can read. The file is replaced whole, so
 * of concurrent runs the one that ends last stays. */
#pragma once

#include <jansson.h>

#include "client/run/run_counters.h"

/* Stores the view of a run whose program has ended, unless it never used cuDNN or cuBLAS. A child
 * process does the work and is awaited for at most a second, so that neither a failure
 * nor a stalled disk reaches the job. After a failure there is no last run. */
void last_run_save(const struct run_counters *counters, char *const *command, int64_t duration_ms);

/* Returns the stored view with at most `most_lines` of its lines, and the caller releases it.
 * Returns NULL if there is none that can be read. */
json_t *last_run_load(size_t most_lines, struct error *error);
