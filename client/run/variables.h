/* How `pretune run` and `pretune env` talk to the preload. See docs/frameworks.md. */
#pragma once

#include "proto/problem/problem.h"

#define VARIABLE_WAIT "PRETUNE_WAIT"
#define VARIABLE_WAIT_MATMUL "PRETUNE_WAIT_MATMUL"
#define VARIABLE_FROZEN "PRETUNE_FROZEN"
#define VARIABLE_QUIET "PRETUNE_QUIET"
#define VARIABLE_STRICT "PRETUNE_STRICT"
#define VARIABLE_LOCK "PRETUNE_LOCK"
#define VARIABLE_RECORD "PRETUNE_RECORD"
#define VARIABLE_TRACE "PRETUNE_TRACE"
#define VARIABLE_DISABLE "PRETUNE_DISABLE"

/* A folder that lasts as long as the run, and the names in it. */
#define VARIABLE_RUN "PRETUNE_RUN"
#define RUN_COUNTERS "tally"
#define RUN_CHOICES "choices"
/* A socket. `pretune run` answers a connection with the socket of a daemon of the user's own. */
#define RUN_LAUNCHER "launcher"

#define DEFAULT_WAIT_MS 120000

/* Whether it is set to anything but 0. */
bool variables_is_on(const char *variable);

/* Reads seconds, such as "1.5", from 0 to a day. */
bool variables_read_wait(const char *text, int64_t *wait_ms);

/* Reads type names, or "all", between commas or blanks: a bit for each of problem_types. On failure
 * the bits are those of the names that were understood. */
bool variables_read_types(const char *text, uint32_t *types, struct error *error);
