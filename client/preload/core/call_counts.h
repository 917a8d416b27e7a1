/* Counting how often the program runs a problem, so that the backlog knows what is costly. The
 * daemon is told each time that the count has quadrupled, which needs no timer and no clean exit.
 */
#pragma once

#include "client/preload/core/lookup.h"

struct call_counts;

/* NULL if no tuning could make this program's calls faster, or if out of memory. */
struct call_counts *call_counts_new(const struct question *question,
                                    const struct decision *decision);
void call_counts_free(struct call_counts *usage);

/* Any thread may call it, with NULL too. */
void call_counts_count_call(struct call_counts *usage);

/* Its two halves, for a caller whose lock keeps the usage alive and is not to be held while the
 * daemon is told. The first returns a copy if there is something to tell, and the second frees it.
 * Both take NULL. */
struct call_counts *call_counts_count(struct call_counts *usage);
void call_counts_tell(struct call_counts *copy);
