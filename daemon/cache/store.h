/* Database work, off the loop. Tasks run one at a time, each in a transaction, and both run and
 * finish in the order in which they were submitted. */
#ifndef DAEMON_CACHE_STORE_H
#define DAEMON_CACHE_STORE_H

#include "daemon/cache/db.h"

/* Embed it first in a struct of the task's own data. */
struct task {
    /* On another thread: it may touch only the task. NULL to wait for the tasks before it. */
    void (*work)(struct task *task, struct db *db);
    /* On the loop, after the commit. `error` is NULL on success. It frees the task. */
    void (*done)(struct task *task, const struct error *error);
    bool durable;
    struct task *prev, *next;
};

bool store_open(const char *path, struct error *error);
void store_submit(struct task *task);

/* Runs the loop until no task is left. For starting and stopping only. */
void store_drain(void);
void store_close(void);

#endif
