/* This module counts how often the program runs a problem, so that the daemon's backlog knows which
 * problems cost most. A report is sent each time that the count has quadrupled, which needs no
 * timer and no clean exit. Each call is also counted in the run's table (client/run/run_calls.h).
 *
 * A counter owns a copy of its lookup. Threads may count on one at the same time. The functions
 * that take a counter also take NULL. */
#pragma once

#include "client/preload/core/decision.h"

struct call_counts;

/* `candidate` is what the program calls, as call_kind_of() takes it. Returns NULL if neither the
 * daemon nor a run has a use for the count, or if out of memory. */
struct call_counts *call_counts_new(const struct lookup *lookup, const struct decision *decision,
                                    const struct listed_candidate *candidate);
void call_counts_free(struct call_counts *counts);

/* Returns the count in the run's table, which outlives the counter. It is NULL outside a run. */
struct call_count *call_counts_in_run(const struct call_counts *counts);

/* Counts one call. Returns a report if one is due, and otherwise NULL. The report does not depend
 * on the counter, so the caller can release the mutex that guards the counter before it sends
 * it. */
struct call_counts *call_counts_add(struct call_counts *counts);

/* Sends the report to the daemon, and frees it. */
void call_counts_send(struct call_counts *report);
