/* One worker at a time measures on a GPU. The most urgent goes next, and among equals the first. */
#ifndef DAEMON_SCHEDULE_GPUS_GPU_LOCK_H
#define DAEMON_SCHEDULE_GPUS_GPU_LOCK_H

#include <stdbool.h>

enum priority {
    PRIORITY_BLOCKED, /* a client waits for this one problem */
    PRIORITY_BLOCKED_EXHAUSTIVE,
    PRIORITY_BATCH,
    PRIORITY_BACKGROUND,
    PRIORITY_COUNT
};

/* Embed it in whatever takes turns. */
struct turn {
    void (*on_granted)(struct turn *turn);
    enum priority priority;
    bool waits;
    struct turn *next;
};

/* All zeros is a free GPU. */
struct turns {
    struct turn *holder;
    struct turn *waiting;
    double granted_us;
    double held_us; /* by all the turns that have ended */
};

/* It may be granted at once. Asking again, and ending what was never asked for, do nothing. */
void turns_ask(struct turns *turns, struct turn *turn);
void turns_end(struct turns *turns, struct turn *turn);

#endif
