/* Counting how often the program runs a problem, so that the backlog knows what is costly. The
 * daemon is told each time that the count has quadrupled, which needs no timer and no clean exit.
 */
#ifndef CLIENT_PRELOAD_CORE_CALL_COUNTS_H
#define CLIENT_PRELOAD_CORE_CALL_COUNTS_H

#include "client/preload/core/lookup.h"

struct usage;

/* NULL if no tuning could make this program's calls faster, or if out of memory. */
struct usage *usage_new(const struct question *question, const struct decision *decision);
void usage_free(struct usage *usage);

/* Any thread may call it, with NULL too. */
void usage_count_call(struct usage *usage);

/* Its two halves, for a caller whose lock keeps the usage alive and is not to be held while the
 * daemon is told. The first returns a copy if there is something to tell, and the second frees it.
 * Both take NULL. */
struct usage *usage_count(struct usage *usage);
void usage_tell(struct usage *copy);

#endif
