/* One worker process: its socket, its watchdog and its end. */
#pragma once

#include "proto/base/error.h"
#include "proto/worker.pb-c.h"

struct process;

struct process_end {
    char cause[256];   /* such as "crashed (Segmentation fault)" */
    bool by_itself;    /* it crashed or exited, and was not killed */
    bool from_outside; /* no candidate did it: it was killed, or ran out of memory or disk */
};

struct process_owner {
    /* The report is only borrowed. None comes after process_kill(). */
    void (*on_report)(void *context, const Pretune__Report *report);
    /* Comes once, after the last report, when the process is gone. */
    void (*on_end)(void *context, const struct process_end *end);
    void *context;
    bool uncounted; /* in the statistics, as a worker */
};

/* `arguments` end with NULL. `gpu`, if given, becomes the worker's CUDA_VISIBLE_DEVICES. */
struct process *process_start(const char *const *arguments, const char *gpu,
                              struct process_owner owner, struct error *error);

void process_send(struct process *process, const Pretune__Order *order);

/* Kills the process unless it reports within the hang timeout plus `allowance_ms`. Each report
 * starts a new wait, with no allowance. */
void process_watch(struct process *process, uint64_t allowance_ms);
void process_unwatch(struct process *process);

/* The first cause given is the one that on_end() gets. */
void process_kill(struct process *process, const char *cause);

/* Kills every worker, waits until all are gone, and refuses to start more. */
void process_stop_all(void);

uint64_t process_count_started(void);
uint64_t process_count_running(void);
