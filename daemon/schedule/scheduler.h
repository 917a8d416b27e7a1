/* Tuning jobs. A key has at most one search, which all who want it share. An errand, which lists
 * engines or measures one choice, has a job to itself and changes no entry. */
#ifndef DAEMON_SCHEDULE_SCHEDULER_H
#define DAEMON_SCHEDULE_SCHEDULER_H

#include "daemon/cache/coverage.h"
#include "daemon/cache/index.h"
#include "daemon/schedule/site.h"

/* One request's interest in a slot being tuned. */
struct want;

/* An errand's result, which is only borrowed. */
struct errand_result {
    const Pretune__Entry *entry;
    const Pretune__Engines *engines;
};

/* With no error after a search, the slot's entry is what one for the want's needs has left. */
typedef void want_done(void *context, struct errand_result result, const struct error *error);

/* The slot must be loaded. `done` is called later, never at once, and ends the want. */
struct want *scheduler_want(struct slot *slot, const struct site *site, const struct needs *needs,
                            enum priority priority, want_done *done, void *context);

/* Both end the caller's part in a search, and `done` is not called. After the first the tuning
 * still happens. After the second, a job that nobody else wants is dropped unless it has started.
 * The first fails, and does the second, if the background queue has no room. */
bool scheduler_detach(struct want *want, struct error *error);
void scheduler_cancel(struct want *want);

/* Whether the slot's entry is noisy, and has not been queued to be measured again lately. */
bool scheduler_should_remeasure(const struct slot *slot);
void scheduler_remeasure(struct slot *slot, const struct site *site, const struct needs *needs);

/* Jobs that wait for a vacant GPU do not count. */
bool scheduler_has_jobs(void);
void scheduler_read_stats(Pretune__Stats *stats);

/* Ends every worker and starts no more jobs. */
void scheduler_stop(void);

#endif
