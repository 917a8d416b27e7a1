/* Whether other programs are on a GPU. Its workers say so as they go. With none at work, a process
 * that makes no context has a look, and only while a job waits for the answer. That process goes on
 * looking while there is background work, which has to give way before a worker's next report. */
#pragma once

#include <uv.h>

#include "daemon/schedule/gpus/inventory.h"
#include "proto/worker.pb-c.h"

enum vacancy {
    VACANCY_UNSEEN,
    VACANCY_VACANT,
    VACANCY_TAKEN,
};

struct occupancy_monitor {
    const struct device *device;
    void (*on_change)(void);

    /* As last reported. */
    bool has_report;
    bool known;
    bool exclusive;
    bool others; /* a process that is no worker has a context */

    /* The rest is the lookout's own. */
    size_t workers;
    size_t just_left;
    int64_t left_ms;
    int64_t worked_ms;
    bool taken;
    int64_t valid_until_ms;
    int64_t noisy_until_ms;
    int64_t pause_ms;
    struct process *look;
    bool has_looked;
    bool is_watching;
    uv_timer_t timer;
};

void occupancy_monitor_init(struct occupancy_monitor *monitor, const struct device *device,
                            void (*on_change)(void));

void occupancy_monitor_worker_started(struct occupancy_monitor *monitor);
void occupancy_monitor_worker_ended(struct occupancy_monitor *monitor);

/* A worker's first report comes before it has a context. */
void occupancy_monitor_take(struct occupancy_monitor *monitor, const Pretune__Occupancy *occupancy,
                            bool has_context);

/* A worker has ended a job, and has noticed other work or not. */
void occupancy_monitor_note_job(struct occupancy_monitor *monitor, bool noisy);

/* Keeps looking until the GPU has no worker left. */
void occupancy_monitor_watch(struct occupancy_monitor *monitor);

/* A program may have left, so the last look no longer counts. */
void occupancy_monitor_doubt(struct occupancy_monitor *monitor);

/* Unless it is vacant, on_change() will be called when it is worth asking again. A GPU that NVML
 * says nothing of counts as vacant. */
enum vacancy occupancy_monitor_vacancy(struct occupancy_monitor *monitor);
