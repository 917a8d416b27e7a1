/* What the preload tells of itself: the run's counts, --trace, --record, and its few messages. */
#pragma once

#include <jansson.h>

#include "client/preload/core/lookup.h"

/* In all of these `problem` is a problem's line, or NULL where none could be made. */

/* `event` is "hit", "tuned" or "locked". The choices are borrowed. */
void trace_served(const char *problem, const char *event, json_t *choices);
void trace_step_aside(const char *problem, enum reason reason, const char *detail);
void trace_miss(const char *other_libraries);
void trace_strict_error(const char *problem, enum reason reason, const char *detail);
void trace_all_banned(const char *problem, const Pretune__Candidate *ban);
void trace_plan_loaded(const char *problem, int64_t engine, bool ahead);
void trace_plan_compiled(const char *problem, int64_t engine, bool ahead);
void trace_fallback_declined(const char *problem);
void trace_record(const char *problem);

/* The file of choices could not be written. If that is a lock, the run will fail. */
void trace_choice_lost(const struct error *cause);

/* Notes who asks, and about which GPU and libraries. */
void trace_asked(const struct question *question);

/* Adds to the estimate of the time gained against stock. Time that is lost is negative. */
void trace_gain(const struct question *question, double gained_us);

/* Says once in a run what the program is waiting for. */
void trace_waiting(void);
