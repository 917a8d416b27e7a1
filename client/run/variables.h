/* These are the environment variables by which `pretune run` and `pretune env` pass their options
 * to the preload, and the functions that read their values on both sides. docs/jobs/running.md
 * describes each variable. The functions keep no state. */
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
#define VARIABLE_SCRATCH "PRETUNE_SCRATCH"

/* This variable names a folder that lasts as long as the run. The three names are of files in
 * it. */
#define VARIABLE_RUN "PRETUNE_RUN"
#define RUN_COUNTERS "tally"
#define RUN_CHOICES "choices"
/* This is a socket. `pretune run` answers a connection with the path of the socket of a daemon of
 * the user's own. */
#define RUN_LAUNCHER "launcher"

#define DEFAULT_WAIT_MS 120000

/* Says whether the variable has a value other than 0. */
bool variables_is_on(const char *variable);

/* Reads seconds, such as "1.5", from 0 to a day. */
bool variables_read_wait(const char *text, int64_t *wait_ms);

/* Reads type names, or "all", between commas or blanks, and sets a bit for each of problem_types.
 * On failure the bits are those of the names that were understood. */
bool variables_read_types(const char *text, uint32_t *types, struct error *error);
