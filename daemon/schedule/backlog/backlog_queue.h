/* Changing the backlog, from the loop. What is added gathers while a write is under way, and is
 * written together after it. daemon/schedule/backlog/backlog_jobs.h turns the rows into jobs. */
#pragma once

#include "daemon/cache/index.h"
#include "daemon/db/tables/backlog_sql.h"
#include "daemon/schedule/gpus/placement.h"

/* Embed it in whatever waits to hear that its row is stored. */
struct backlog_waiter {
    void (*on_stored)(struct backlog_waiter *waiter, const struct error *error);
    struct addition *addition; /* the module's own; NULL unless it waits */
};

/* How programs use a problem. */
struct backlog_use {
    uint64_t calls;
    double call_cost;
    bool frozen;
};

/* `watcher` is called after each write that may have changed which rows are due. */
void backlog_queue_watch(void (*watcher)(const struct error *error));

/* Both only borrow their arguments. The first may be dropped for room. The second is never dropped,
 * and is refused with STATUS_SHORTAGE past the limit. Its waiter, which may be NULL, is called
 * later unless it is withdrawn. */
void backlog_queue_add(const struct slot *slot, const struct placement *placement,
                       const struct requirements *requirements, struct backlog_use use);
void backlog_queue_request(const struct slot *slot, const struct placement *placement,
                           const struct requirements *requirements, struct backlog_waiter *waiter);
void backlog_queue_withdraw(struct backlog_waiter *waiter);

/* Adds the slot's entry to be searched again if it is outdated, or if it is noisy and the program
 * that uses it is not frozen. It does so at most once in ten minutes, since the GPU may stay
 * shared. */
void backlog_queue_redo(struct slot *slot, const struct placement *placement,
                        const struct requirements *requirements, struct backlog_use use);

/* Tells the other daemons which GPUs this one sees, so that they leave it their rows. */
void backlog_queue_mark_gpus(void);

/* Any task submitted after this sees every row so far. */
void backlog_queue_flush(void);
bool backlog_queue_is_written(void);

/* These do as their namesakes in backlog_rows.h. `progress` is only borrowed. */
void backlog_queue_submit_close(int64_t id, double improvable_us);
void backlog_queue_submit_failed(int64_t id);
void backlog_queue_submit_retry(void);
void backlog_queue_submit_progress(int64_t id, const Pretune__Entry *progress);
