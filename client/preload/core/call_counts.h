/* This module counts how often the program runs a problem, so that the daemon's backlog knows which
 * problems cost most. A report is sent each time that the count has quadrupled, which needs no
 * timer and no clean exit.
 *
 * A counter owns a copy of its lookup. Threads may count on one at the same time. The functions
 * that take a counter also take NULL. */
#pragma once

#include "client/preload/core/decision.h"

struct call_counts;

/* Returns NULL if no tuning could make this program's calls faster, or if out of memory. */
struct call_counts *call_counts_new(const struct lookup *lookup, const struct decision *decision);
void call_counts_free(struct call_counts *counts);

/* Counts one call. Returns a report if one is due, and otherwise NULL. The report does not depend
 * on the counter, so the caller can release the mutex that guards the counter before it sends
 * it. */
struct call_counts *call_counts_add(struct call_counts *counts);

/* Sends the report to the daemon, and frees it. */
void call_counts_send(struct call_counts *report);
