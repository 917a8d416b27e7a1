/* One GPU, and how many jobs it takes at once. Each job has a worker of its own, since much of a
 * compile holds a lock of the whole process. Lanes live as long as the daemon. */
#ifndef DAEMON_SCHEDULE_GPUS_GPU_QUEUE_H
#define DAEMON_SCHEDULE_GPUS_GPU_QUEUE_H

#include "daemon/schedule/gpus/gpu_lock.h"
#include "daemon/schedule/gpus/occupancy_monitor.h"

struct lane {
    struct device device;
    uint64_t bit; /* in a set of lanes; 0 past the 64th */
    struct lookout lookout;
    struct turns turns;
    struct station *stations;

    size_t running;
    size_t running_at[PRIORITY_COUNT];
    size_t running_large;
    size_t backlog; /* the queued jobs that might come here */

    /* Quick jobs get more workers only while those at work leave the GPU mostly idle. */
    size_t extra_workers;
    double window_start_us; /* 0 until a job has ended */
    double window_held_us;
    struct lane *next;
};

/* What a job asks of a lane. */
struct demand {
    enum priority priority;
    bool exhaustive;
    uint64_t tensor_bytes;
};

/* A GPU has a second lane for its workers without a context. `on_change` is called when a lane may
 * take a job that it would not before. */
struct lane *lane_of(const struct device *device, void (*on_change)(void));
struct lane *lane_first(void);

bool lane_admits(const struct lane *lane, const struct demand *demand);
void lane_enter(struct lane *lane, const struct demand *demand);
void lane_leave(struct lane *lane, const struct demand *demand);

/* Sets the job's share of the cores: its `crew` and `threads`. */
void lane_share_cores(const struct lane *lane, Pretune__Job *job);

/* The limit for a request that gives none, and the least that a search allows. */
uint64_t lane_default_workspace(const struct device *device);

#endif
