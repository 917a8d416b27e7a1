/* Tuning jobs. A key has at most one, which all who want it share, and a GPU runs one at a time. */
#ifndef DAEMON_SCHEDULE_SCHEDULER_H
#define DAEMON_SCHEDULE_SCHEDULER_H

#include "daemon/schedule/station.h"

enum priority {
    PRIORITY_BLOCKED, /* a client waits for this one problem */
    PRIORITY_BATCH,
    PRIORITY_BACKGROUND,
    PRIORITY_COUNT
};

/* One request's interest in a slot being tuned. */
struct want;

/* With no error, the slot's entry is what a search for the want's needs has left. */
typedef void want_done(void *context, const struct error *error);

/* The slot must be loaded. `done` is called later, never at once, and ends the want. */
struct want *scheduler_want(struct slot *slot, struct station *station, const struct needs *needs,
                            enum priority priority, want_done *done, void *context);

/* Both end the caller's part, and `done` is not called. After the first the tuning still happens.
 * After the second, a job that nobody else wants is dropped unless it has started. */
void scheduler_detach(struct want *want);
void scheduler_cancel(struct want *want);

bool scheduler_has_jobs(void);
size_t scheduler_count_detached(void);
void scheduler_read_stats(Pretune__Stats *stats);

/* Ends every worker and starts no more jobs. */
void scheduler_stop(void);

#endif
