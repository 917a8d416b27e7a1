/* This module puts problems into the backlog, which is the table of what is to be tuned in the
 * background. backlog_jobs.h turns its rows into jobs.
 *
 * Rows that are added while a write is under way gather in memory, and are written together after
 * it. The functions copy what they need of their arguments. Call them on the loop's thread; the
 * writes run on the database's. */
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
    bool frozen; /* the row is tuned only when a client waits for it */
};

/* `watcher` is called after each write that may have changed which rows are due. */
void backlog_queue_watch(void (*watcher)(const struct error *error));

/* Adds a problem that no client waits to hear about, such as a program's miss. The row may be
 * dropped for room. */
void backlog_queue_add(const struct slot *slot, const struct placement *placement,
                       const struct requirements *requirements, struct backlog_use use);

/* Adds a problem that a client has asked to have tuned. The row is never dropped, and is refused
 * with STATUS_SHORTAGE past the limit. The waiter may be NULL. It is called later, unless it is
 * withdrawn. */
void backlog_queue_request(const struct slot *slot, const struct placement *placement,
                           const struct requirements *requirements, struct backlog_waiter *waiter);
void backlog_queue_withdraw(struct backlog_waiter *waiter);

/* Says whether the slot's entry is to be searched again: it is outdated, or it is noisy and the
 * program that uses it is not frozen. Once backlog_queue_redo() has added it, this is false for
 * ten minutes, since the GPU may stay shared and each addition is a write. */
bool backlog_queue_should_redo(const struct slot *slot, bool frozen);
void backlog_queue_redo(struct slot *slot, const struct placement *placement,
                        const struct requirements *requirements, struct backlog_use use);

/* Tells the other daemons which GPUs this one sees, so that they leave it their rows. */
void backlog_queue_mark_gpus(void);

/* Submits the rows that have gathered, so that any task submitted after this sees them. */
void backlog_queue_flush(void);

/* Says whether the writes of all added rows have ended. */
bool backlog_queue_is_written(void);

/* A change to rows that exist. Each kind is one function of daemon/db/tables/backlog_sql.h. */
struct backlog_edit {
    enum {
        BACKLOG_CLOSE,         /* with `id` and `improvable_us` */
        BACKLOG_MARK_FAILED,   /* with `id` */
        BACKLOG_RETRY_FAILED,  /* for all rows */
        BACKLOG_WRITE_PROGRESS /* with `id` and `progress` */
    } kind;
    int64_t id;
    double improvable_us;
    Pretune__Entry *progress;
};

void backlog_queue_edit(struct backlog_edit edit);
