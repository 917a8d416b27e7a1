/* This module runs a pretune-worker as a child process. It sends the worker orders over a socket,
 * passes its reports to an owner, and kills it if it stays silent for too long.
 *
 * Vendor code runs only in workers, so the death of one is an ordinary event. The module owns the
 * child, the socket and the struct process, which it frees when the owner's on_end() has returned.
 * Everything here runs on the loop's thread. */
#pragma once

#include "proto/base/error.h"
#include "proto/worker.pb-c.h"

struct process_end {
    char cause[256];   /* such as "crashed (Segmentation fault)" */
    bool by_itself;    /* it crashed or exited, and was not killed */
    bool from_outside; /* no candidate is to blame: another killed it, or memory or disk ran out */
};

struct process_owner {
    /* Gets each report, which is only borrowed. None comes after process_kill(). */
    void (*on_report)(void *context, const Pretune__Report *report);
    /* It is called once, after the last report, when the process is gone. */
    void (*on_end)(void *context, const struct process_end *end);
    void *context;
    bool uncounted; /* the statistics do not count it as a worker */
};

/* Starts a worker with `arguments`, which end with NULL. Unless `gpu` is NULL, it becomes the
 * worker's CUDA_VISIBLE_DEVICES. On failure it returns NULL, and the owner is never called. */
struct process *process_start(const char *const *arguments, const char *gpu,
                              struct process_owner owner, struct error *error);

/* Sends the order, which is only borrowed, and starts the watchdog with no allowance. */
void process_send(struct process *process, const Pretune__Order *order);

/* Starts the watchdog, which kills the process unless it reports within the hang timeout plus
 * `allowance_ms`. Each report starts it again, with no allowance. */
void process_watch(struct process *process, uint64_t allowance_ms);

/* Stops the watchdog, for a worker that is idle or waits for the daemon. */
void process_unwatch(struct process *process);

/* Sends SIGKILL, and on_end() follows later with `cause`. A second call does nothing. */
void process_kill(struct process *process, const char *cause);

/* Kills every worker, waits until all are gone, and refuses to start more. */
void process_stop_all(void);

/* Sets the numbers of workers started and running. */
void process_read_stats(Pretune__Stats *stats);
