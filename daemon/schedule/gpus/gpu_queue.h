/* A gpu_queue is the scheduler's state for one GPU. It counts the jobs that run there and those
 * that wait for it, and decides how many may run at once. The waiting jobs themselves are in
 * daemon/schedule/jobs/job_queue.c, since a job may have a choice of GPUs.
 *
 * Each running job has a worker process of its own, because much of a compile holds a lock of the
 * whole process. A GPU has a second gpu_queue for its workers without a CUDA context. All
 * gpu_queues live as long as the daemon, and are used only on the loop's thread. */
#pragma once

#include "daemon/schedule/gpus/gpu_lock.h"
#include "daemon/schedule/gpus/occupancy_monitor.h"

struct gpu_queue {
    struct device device;
    uint64_t bit; /* stands for it in a placement; 0 past the 64th, and without a context */
    struct occupancy_monitor monitor;
    struct gpu_lock lock;
    struct supervisor *supervisors;

    size_t running; /* jobs */
    size_t running_at[PRIORITY_COUNT];
    size_t running_large;
    size_t queued_jobs; /* those that may use this GPU */

    /* Quick jobs get more workers only while those at work leave the GPU mostly idle. */
    size_t extra_workers;
    double window_start_us; /* 0 until a job has ended */
    double window_held_us;  /* lock.held_us at the window's start */
    struct gpu_queue *next;
};

/* What a job asks of a GPU. */
struct job_resources {
    enum priority priority;
    bool exhaustive;
    uint64_t tensor_bytes;
};

/* Returns the device's gpu_queue, which is made on first use and keeps a copy of the device. */
struct gpu_queue *gpu_queue_of(const struct device *device);

/* Returns the head of the list of all gpu_queues, or NULL. */
struct gpu_queue *gpu_queue_first(void);

/* Sets the function that gpu_queue_note_change() calls. */
void gpu_queue_watch(void (*watcher)(void));

/* Reports that a GPU may take a job that it refused, or that its jobs may have to give way. */
void gpu_queue_note_change(void);

/* Says whether the GPU has room for such a job beside those that run. */
bool gpu_queue_admits(const struct gpu_queue *gpu_queue, const struct job_resources *resources);

/* These count a job as running on the GPU, and as having ended. */
void gpu_queue_enter(struct gpu_queue *gpu_queue, const struct job_resources *resources);
void gpu_queue_leave(struct gpu_queue *gpu_queue, const struct job_resources *resources);

/* Sets the `worker_count` and `threads` of a job, which are its part of the host's cores. */
void gpu_queue_share_cores(const struct gpu_queue *gpu_queue, Pretune__Job *job);

/* Returns the workspace limit for a request that gives none. Every search allows at least this
 * much. */
uint64_t gpu_queue_default_workspace(const struct device *device);
