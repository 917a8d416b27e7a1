#include "daemon/schedule/gpus/gpu_queue.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/settings/settings.h"
#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"

#define MAX_DEFAULT_WORKERS 8
#define QUICK_WORKERS 2
/* The driver frees contexts one by one, while an arriving program waits. */
#define BACKGROUND_WORKERS 3
#define WINDOW_US 700000 /* longer than a worker takes to start */
#define CORES_PER_WORKER 2
#define MEMORY_PER_WORKER (8 * GIB)
#define QUICK_JOBS_PER_WORKER 6 /* fewer are done before another worker has started */
#define LARGE_DIVISOR 64        /* a problem that takes over 1/64 of the memory runs alone */
#define MAX_THREADS 16
#define CORES_PER_CONTEXTLESS_WORKER 4 /* since it runs beside a program */

static_assert(MAX_DEVICES <= 64, "a set of GPUs is the bits of a uint64_t");

static struct gpu_queue *gpu_queues;
static void (*on_change)(void);

void gpu_queue_watch(void (*watcher)(void))
{
    on_change = watcher;
}

void gpu_queue_note_change(void)
{
    if (on_change)
        on_change();
}

struct gpu_queue *gpu_queue_of(const struct device *device)
{
    struct gpu_queue *gpu_queue = gpu_queues;
    uint64_t bit = !device->without_context; /* no job has such a queue as an alternative */

    for (; gpu_queue && (strcmp(gpu_queue->device.uuid, device->uuid) != 0 ||
                         gpu_queue->device.without_context != device->without_context);
         gpu_queue = gpu_queue->next)
        bit <<= !gpu_queue->device.without_context;
    if (!gpu_queue) {
        gpu_queue = NEW(struct gpu_queue);
        gpu_queue->bit = bit;
        occupancy_monitor_init(&gpu_queue->monitor, &gpu_queue->device, gpu_queue_note_change);
        LL_APPEND(gpu_queues, gpu_queue);
    }
    gpu_queue->device = *device;
    return gpu_queue;
}

struct gpu_queue *gpu_queue_first(void)
{
    return gpu_queues;
}

uint64_t gpu_queue_default_workspace(const struct device *device)
{
    uint64_t bytes = device->memory_bytes / 4;

    return settings.gpu_memory_bytes ? MIN(bytes, settings.gpu_memory_bytes / 2) : bytes;
}

static bool is_large(const struct gpu_queue *gpu_queue, const struct job_resources *resources)
{
    return resources->tensor_bytes > gpu_queue->device.memory_bytes / LARGE_DIVISOR;
}

static bool has_one_worker(const struct gpu_queue *gpu_queue)
{
    return gpu_queue->monitor.exclusive || gpu_queue->device.profile_json ||
           settings.workers == 1 || (settings.gpu_memory_bytes && !settings.workers);
}

/* Counts the gpu_queues that have a running job, and `also` whether or not it has one. */
static size_t count_active_gpus(const struct gpu_queue *also)
{
    size_t count = 0;

    for (const struct gpu_queue *gpu_queue = gpu_queues; gpu_queue; gpu_queue = gpu_queue->next)
        count += gpu_queue == also || gpu_queue->running > 0;
    return MAX(count, 1);
}

/* Each context takes most of a gigabyte, which another program on the GPU may need. */
static size_t worker_limit(const struct gpu_queue *gpu_queue, bool exhaustive)
{
    if (has_one_worker(gpu_queue) || gpu_queue->monitor.others)
        return 1;
    if (settings.workers)
        return settings.workers;
    if (!gpu_queue->monitor.known)
        return 1;
    size_t limit = exhaustive ? MAX_DEFAULT_WORKERS
                              : MIN(QUICK_WORKERS + gpu_queue->extra_workers, MAX_DEFAULT_WORKERS);
    limit =
        MIN(limit, uv_available_parallelism() / CORES_PER_WORKER / count_active_gpus(gpu_queue));
    return MAX(MIN(limit, gpu_queue->device.memory_bytes / MEMORY_PER_WORKER), 1);
}

bool gpu_queue_admits(const struct gpu_queue *gpu_queue, const struct job_resources *resources)
{
    const struct occupancy_monitor *monitor = &gpu_queue->monitor;

    if (gpu_queue->running == 0)
        return true;
    if (gpu_queue->device.without_context)
        return gpu_queue->running <
               MIN(uv_available_parallelism() / CORES_PER_CONTEXTLESS_WORKER, MAX_DEFAULT_WORKERS);
    if (!monitor->has_report || has_one_worker(gpu_queue) || gpu_queue->running_large > 0 ||
        is_large(gpu_queue, resources))
        return false;
    if (resources->priority == PRIORITY_BACKGROUND &&
        gpu_queue->running_at[PRIORITY_BACKGROUND] >= BACKGROUND_WORKERS)
        return false;
    /* A blocked client does not wait behind the jobs of a list, which may take many seconds. */
    if (resources->priority < PRIORITY_BATCH && gpu_queue->running_at[resources->priority] == 0)
        return true;
    return gpu_queue->running < worker_limit(gpu_queue, resources->exhaustive) &&
           (resources->exhaustive || gpu_queue->running < monitor->workers ||
            gpu_queue->queued_jobs >= QUICK_JOBS_PER_WORKER * gpu_queue->running);
}

void gpu_queue_enter(struct gpu_queue *gpu_queue, const struct job_resources *resources)
{
    gpu_queue->running++;
    gpu_queue->running_at[resources->priority]++;
    gpu_queue->running_large += is_large(gpu_queue, resources);
}

/* Allows more workers for quick jobs if jobs are queued and the GPU's lock was free for over half
 * of the last window. */
static void review_worker_count(struct gpu_queue *gpu_queue)
{
    double now_us = clock_us();
    double window_us = now_us - gpu_queue->window_start_us;

    if (gpu_queue->queued_jobs == 0) {
        gpu_queue->extra_workers = 0;
        gpu_queue->window_start_us = 0;
    } else if (window_us > WINDOW_US) {
        if (gpu_queue->window_start_us > 0 &&
            gpu_queue->lock.held_us - gpu_queue->window_held_us < window_us / 2)
            gpu_queue->extra_workers += QUICK_WORKERS;
        gpu_queue->window_start_us = now_us;
        gpu_queue->window_held_us = gpu_queue->lock.held_us;
    }
}

void gpu_queue_leave(struct gpu_queue *gpu_queue, const struct job_resources *resources)
{
    review_worker_count(gpu_queue);
    gpu_queue->running--;
    gpu_queue->running_at[resources->priority]--;
    gpu_queue->running_large -= gpu_queue->running_large > 0;
}

void gpu_queue_share_cores(const struct gpu_queue *gpu_queue, Pretune__Job *job)
{
    size_t limit = worker_limit(gpu_queue, job->effort == EFFORT_EXHAUSTIVE);
    bool is_background = gpu_queue->running == gpu_queue->running_at[PRIORITY_BACKGROUND];
    size_t wanted = is_background
                        ? MIN(gpu_queue->running + gpu_queue->queued_jobs, BACKGROUND_WORKERS)
                        : gpu_queue->running + gpu_queue->queued_jobs;
    size_t worker_count = MAX(MIN(limit, wanted), 1) * count_active_gpus(gpu_queue);
    size_t cores = uv_available_parallelism();

    job->worker_count = (uint32_t)worker_count;
    /* Threads spend part of their time waiting for the compiler's lock. */
    job->threads = (uint32_t)MIN(MIN(howmany(3 * cores, 2 * worker_count), cores), MAX_THREADS);
}
