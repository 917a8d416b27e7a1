/* This module runs database work off the event loop. A task is one transaction: its `work` runs on
 * a database thread, and then its `done` runs on the loop. The functions here are for the loop.
 *
 * The module owns three threads, each with a connection: one for writes, one for quick lookups and
 * one for slow scans. So neither a long write nor a long read holds up a hit. Each thread runs and
 * finishes its tasks in the order in which it got them. Other daemons may write the database
 * between any two tasks. */
#pragma once

#include "daemon/db/sqlite/db.h"

/* Embed it as the first member of a struct with the task's own data. The caller owns that memory,
 * which must stay valid until `done` is called. */
struct db_task {
    /* Runs on a database thread, so it may touch only the task. If it is NULL, the task just waits
     * for those before it. */
    void (*work)(struct db_task *task, struct db *db);
    /* Runs on the loop, after the commit. `error` is NULL on success. It may free the task. */
    void (*done)(struct db_task *task, const struct error *error);
    bool durable;
    bool only_reads; /* on the writer's thread, it need not wait for other daemons' writes */
    bool is_long;    /* scans do not wait for this write */
    bool may_repeat; /* if it meets damage, `work` runs again on the salvaged file */

    /* The rest is private to db_tasks.c. */
    bool writes;
    bool follows_change; /* the connections were reopened before it ran */
    uint64_t writes_before;
    uint64_t used_bytes;
    struct error *failure;
    struct db_task *prev, *next;
};

/* Each function is called on the loop, just before `done` of the task that has caused the call. */
struct db_watcher {
    void (*on_written)(uint64_t used_bytes);
    void (*on_replaced)(void); /* the file was reopened, so anything may have changed */
};

/* Opens the database and starts the threads. `path` is borrowed. `is_ours` and the errors are as
 * for db_connections_open(). */
bool db_tasks_open(const char *path, bool is_ours, struct db_watcher watcher, struct error *error);

/* Queues a task that writes, or that has to see every write before it. */
void db_tasks_submit(struct db_task *task);

/* Queues a quick read. It sees the writes whose `done` has been called, and may see later ones. */
void db_tasks_look_up(struct db_task *task);

/* Queues a slow read. It sees the writes that were submitted before it, unless one of them is long
 * or waits for another daemon's long write. */
void db_tasks_scan(struct db_task *task);

/* Runs the loop until no task is left. Call it only while the daemon starts or stops. */
void db_tasks_drain(void);

/* Finishes all tasks, ends the threads and closes the database. */
void db_tasks_close(void);
