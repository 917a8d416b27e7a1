/* This module records what the preload does. Depending on the event, that is a count in the run's
 * counters, a line in the file of --trace or --record, or a message on standard error. A file is
 * open only while a line is appended, and a failure to write it never fails the program's call.
 *
 * Any thread may call these functions. `problem` is a problem's line, or NULL where none could be
 * made. */
#pragma once

#include <jansson.h>

#include "client/preload/core/lookup.h"
#include "proto/result/reason.h"

/* The program gets `choices`, which are borrowed. `event` is "hit", "tuned" or "locked". */
void trace_served(const char *problem, const char *event, json_t *choices);

/* The call is left to the library. A reason that concerns the whole program is printed once. */
void trace_step_aside(const char *problem, enum reason reason, const char *detail);

/* Counts a miss. `other_libraries` names builds that do have an entry, or is empty. */
void trace_miss(const char *other_libraries);

/* The call fails, under --strict or because bans leave nothing. Both print why. */
void trace_strict_error(const char *problem, enum reason reason, const char *detail);
void trace_all_banned(const char *problem, const Pretune__Candidate *ban);

enum trace_plan_source {
    PLAN_LOADED,
    PLAN_COMPILED
};

/* The program has got a plan that was loaded from the cache or compiled in this process. */
void trace_plan(const char *problem, enum trace_plan_source source, int64_t engine,
                bool is_prefetched);

/* The preload has prepared a candidate that it will run in place of the program's call. */
void trace_replaced(const char *problem, const char *family, const char *algo);

/* An attention shape has been moved to PyTorch's own kernels, or has returned to cuDNN's. */
void trace_attention(bool is_moved, const int64_t query_sizes[4], int64_t key_length);

/* The preload has refused to build one of cuDNN's own suggestions for a program that searches. */
void trace_fallback_declined(const char *problem);

/* Adds the problem to the file of --record, unless the run has done so. */
void trace_record(const char *problem);

/* The file of choices could not be written. If that is the user's lock file, the run will fail. */
void trace_choice_lost(const struct error *cause);

/* Records the rank that has made a lookup, and the GPU and libraries of the run's first lookup. */
void trace_asked(const struct lookup *lookup);

/* These add to the estimate of the time gained against stock. Time that is lost is negative. */
void trace_gain(const struct lookup *lookup, double gained_us);
void trace_gain_of_type(const struct problem_type *type, double gained_us);
