/* The preload's own threads. They start when there is a task and end when there is none, and they
 * take the newest task first. Neither a fork nor the process's exit finds one inside cuDNN. */
#pragma once

#include <stdbool.h>

/* Embed it first in a struct of the task's own data. */
struct thread_task {
    void (*run)(struct thread_task *task);
    void (*free)(struct thread_task *task);
    const char *problem; /* with the ordinal, what the task is about */
    int ordinal;

    /* The rest is the module's own. */
    unsigned era;
    struct thread_task *next;
};

/* Whether the process has a core for them beside the program's thread. */
bool threads_have_core(void);

/* Takes the task, and may drop it. Never blocks. */
void threads_submit(struct thread_task *task);

/* Drops the task about that problem, or waits for it if it has started. */
void threads_settle(const char *problem, int ordinal);

bool threads_are_busy(void);

/* A task calls cuDNN only between these. The first is false, with no second call due, if the
 * process has begun to exit. */
bool threads_enter(const struct thread_task *task);
void threads_leave(void);
