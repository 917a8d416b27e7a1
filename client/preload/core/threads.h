/* These are the preload's own threads, which run tasks beside the program. At most three start when
 * there are tasks, and they end when there are none. They take the newest task first, and block all
 * signals.
 *
 * A fork or an exit of the process waits until no task is inside cuDNN, and a forked child has no
 * tasks. The module owns a task from its submission on. Any thread may call it. */
#pragma once

#include <stdbool.h>

/* A task is the first member of a struct with the submitter's own data. */
struct threads_task {
    void (*run)(struct threads_task *task);
    /* This is called whether or not the task has run, and must not call this module. */
    void (*free)(struct threads_task *task);
    /* These two identify the task. */
    const char *problem;
    int ordinal;

    /* The rest is the module's own. */
    unsigned epoch;
    struct threads_task *next;
};

/* Says whether the process may use more than one core. */
bool threads_have_core(void);

/* Takes the task, and never waits for one. It drops the task if an equal one is queued or running,
 * if the queue is full, or if no thread can be started. */
void threads_submit(struct threads_task *task);

/* Drops the task for that problem and GPU if it is queued, and waits for it if it is running. */
void threads_drop_or_await(const char *problem, int ordinal);

/* Says whether any of the threads is running. */
bool threads_are_busy(void);

/* A task calls cuDNN only between these two. threads_enter() returns false if the process has begun
 * to exit, and then the task calls neither cuDNN nor threads_leave(). */
bool threads_enter(const struct threads_task *task);
void threads_leave(void);
