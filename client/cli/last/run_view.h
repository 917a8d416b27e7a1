/* A run's view answers what pretune did for a job. It has a line for each problem and kernel that
 * the job's processes called, with the calls, the time of the library's choice and the time of what
 * ran. This module makes the view from the run's counters, in the JSON that `pretune last --json`
 * prints. It keeps no state. */
#pragma once

#include <jansson.h>

#include "client/run/run_counters.h"

/* The view lists this many of the costliest lines. Its totals are of all. */
#define RUN_VIEW_LINES 1000

/* `command` ends with NULL. The caller releases the view. */
json_t *run_view_of(const struct run_counters *counters, char *const *command, int64_t duration_ms);
