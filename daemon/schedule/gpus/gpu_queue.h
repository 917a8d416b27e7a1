/* One GPU, and how many jobs it takes at once. Each job has a worker of its own, since much of a
 * compile holds a lock of the whole process. Lanes live as long as the daemon. */
#pragma once

#include "daemon/schedule/gpus/gpu_lock.h"
#include "daemon/schedule/gpus/occupancy_monitor.h"

struct gpu_queue {
    struct device device;
    uint64_t bit; /* in a set of lanes; 0 past the 64th */
    struct occupancy_monitor monitor;
    struct gpu_lock lock;
    struct supervisor *supervisors;

    size_t running;
    size_t running_at[PRIORITY_COUNT];
    size_t running_large;
    size_t backlog; /* the queued jobs that might come here */

    /* Quick jobs get more workers only while those at work leave the GPU mostly idle. */
    size_t extra_workers;
    double window_start_us; /* 0 until a job has ended */
    double window_held_us;
    struct gpu_queue *next;
};

/* What a job asks of a lane. */
struct job_resources {
    enum priority priority;
    bool exhaustive;
    uint64_t tensor_bytes;
};

/* A GPU has a second lane for its workers without a context. `on_change` is called when a lane may
 * take a job that it would not before. */
struct gpu_queue *gpu_queue_of(const struct device *device, void (*on_change)(void));
struct gpu_queue *gpu_queue_first(void);

bool gpu_queue_admits(const struct gpu_queue *gpu_queue, const struct job_resources *resources);
void gpu_queue_enter(struct gpu_queue *gpu_queue, const struct job_resources *resources);
void gpu_queue_leave(struct gpu_queue *gpu_queue, const struct job_resources *resources);

/* Sets the job's share of the cores: its `crew` and `threads`. */
void gpu_queue_share_cores(const struct gpu_queue *gpu_queue, Pretune__Job *job);

/* The limit for a request that gives none, and the least that a search allows. */
uint64_t gpu_queue_default_workspace(const struct device *device);
