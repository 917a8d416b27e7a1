/* This module decides which signals `pretune run` passes on to its program. A signal for `pretune
 * run` alone must be passed on, but one that has reached the program too must not arrive twice.
 *
 * The kernel does not say whether a signal went to one process, to a process group or to all of a
 * job's processes. So the watcher owns a child that stays in the same group and does nothing but
 * receive signals. If the child has had a signal from the same sender at about the same time, that
 * signal was for the whole job. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/signalfd.h>
#include <sys/types.h>

#define MAX_HELD_SIGNALS 64

struct sent_signal {
    int number;
    pid_t sender;
    int64_t at_ms;
};

struct signal_watcher {
    pid_t pid; /* not positive if there is no child, and then every signal is passed on */
    int socket;
    struct sent_signal held[MAX_HELD_SIGNALS]; /* oldest first */
    size_t held_count;
};

/* Forks the child. The signals that the signalfd `signals` reads must be blocked. `command` is the
 * program's command line, which must be the end of this process's own arguments. */
void signal_watcher_start(struct signal_watcher *watcher, int signals, char *const *command);
/* Kills the child, and waits for it. */
void signal_watcher_stop(struct signal_watcher *watcher);

/* Holds a signal back for a tenth of a second, in which the child may get it too. The caller must
 * read no further signal while MAX_HELD_SIGNALS are held. */
void signal_watcher_hold(struct signal_watcher *watcher, const struct signalfd_siginfo *info);

/* Sends the program the signals that have been held long enough and have not reached it. Returns
 * the milliseconds until the next is due, or -1 if none is held. */
int signal_watcher_pass_on(struct signal_watcher *watcher, pid_t program);
