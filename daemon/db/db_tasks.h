/* Database work, off the loop. Each task is a transaction. There are three threads, so that neither
 * a long write nor a long read holds up a hit; each runs and finishes its tasks in order. Other
 * daemons may write the database between any two tasks. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Embed it first in a struct of the task's own data. */
struct db_task {
    /* On another thread: it may touch only the task. NULL to wait for the tasks before it. */
    void (*work)(struct db_task *task, struct db *db);
    /* On the loop, after the commit. `error` is NULL on success. It frees the task. */
    void (*done)(struct db_task *task, const struct error *error);
    bool durable;
    bool only_reads; /* so on the writer's thread it need not wait for other daemons' writes */
    bool is_long;    /* scans do not wait for it */
    bool may_repeat; /* a write that meets damage is done again in the salvaged file */

    /* The rest is the store's own. */
    bool writes;
    bool follows_change; /* of the file */
    uint64_t writes_before;
    uint64_t used_bytes;
    struct error *failure;
    struct db_task *prev, *next;
};

/* Each is called on the loop, before the task that found it out is done. */
struct db_watcher {
    void (*on_written)(uint64_t used_bytes);
    void (*on_replaced)(void); /* anything may have changed */
};

/* It borrows the path. `is_ours` and the errors are as for db_connections_open(). */
bool db_tasks_open(const char *path, bool is_ours, struct db_watcher watcher, struct error *error);

/* For a task that writes, or has to see every write before it. */
void db_tasks_submit(struct db_task *task);

/* For a quick read. It sees the writes that are done, and may see others. */
void db_tasks_look_up(struct db_task *task);

/* For a slow read. It sees the writes that were submitted before it, unless one of them is long or
 * waits for another daemon's long one. */
void db_tasks_scan(struct db_task *task);

/* Runs the loop until no task is left. For starting and stopping only. */
void db_tasks_drain(void);
void db_tasks_close(void);
