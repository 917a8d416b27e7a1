/* An occupancy monitor tracks whether other programs use a GPU, from what NVML says. The daemon
 * does not load NVML, so the GPU's workers report it as they go.
 *
 * When there is no recent report and a job waits for the answer, the monitor starts a poller, which
 * is a worker process that makes no CUDA context. The poller normally ends after one report. It
 * goes on while background work runs, because that has to give way sooner than a worker's next
 * report would come.
 *
 * The monitor owns the poller and a timer, so it is never moved or freed. It runs on the loop's
 * thread. */
#pragma once

#include <uv.h>

#include "daemon/schedule/gpus/inventory.h"
#include "proto/worker.pb-c.h"

enum vacancy {
    VACANCY_UNKNOWN,
    VACANCY_VACANT,
    VACANCY_TAKEN,
};

struct occupancy_monitor {
    const struct device *device;
    void (*on_change)(void);

    /* As last reported. */
    bool has_report;
    bool known;     /* NVML could say */
    bool exclusive; /* the GPU is in exclusive-process mode */
    bool others;    /* a process that is no worker has a context */

    /* Only the monitor writes the rest. */
    size_t workers;
    size_t just_left;  /* workers that ended shortly before left_ms, and may still be counted */
    int64_t left_ms;   /* when the last worker ended */
    int64_t worked_ms; /* when a worker last used the GPU */
    bool taken;        /* another program has a context, or keeps the GPU busy */
    int64_t valid_until_ms;
    int64_t noisy_until_ms;
    int64_t pause_ms; /* how long a report stays valid */
    struct process *poller;
    bool poller_has_reported;
    bool is_watching;
    uv_timer_t timer;
};

/* The device is borrowed. `on_change` is called after each report, and when a report has lapsed. */
void occupancy_monitor_init(struct occupancy_monitor *monitor, const struct device *device,
                            void (*on_change)(void));

/* These count our own workers, so that they are not taken for other programs. */
void occupancy_monitor_worker_started(struct occupancy_monitor *monitor);
void occupancy_monitor_worker_ended(struct occupancy_monitor *monitor);

/* Takes in a worker's report. `has_context` is false for its first one, which comes before it has
 * made a context. */
void occupancy_monitor_take(struct occupancy_monitor *monitor, const Pretune__Occupancy *occupancy,
                            bool has_context);

/* Records that a worker has ended a job. If other work made the job's times noisy, the GPU counts
 * as taken for 1.5 s. */
void occupancy_monitor_note_job(struct occupancy_monitor *monitor, bool noisy);

/* Keeps a poller running until the GPU has no worker left. */
void occupancy_monitor_watch(struct occupancy_monitor *monitor);

/* Discards the last report, because a program may have left. */
void occupancy_monitor_invalidate(struct occupancy_monitor *monitor);

/* Says whether the GPU is free of other programs, and starts a poller if the last report has
 * lapsed. Unless the GPU is vacant, on_change() will be called when it is worth asking again. A GPU
 * that NVML says nothing of counts as vacant. */
enum vacancy occupancy_monitor_vacancy(struct occupancy_monitor *monitor);
