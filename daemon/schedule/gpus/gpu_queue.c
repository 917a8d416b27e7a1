#include "daemon/schedule/gpus/gpu_queue.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/settings/settings.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"
#include "proto/wire/stream.h"

#define FULL_CREW 8
#define QUICK_CREW 2
#define BACKGROUND_CREW \
    3                    /* the driver frees contexts one by one, while an arriving program waits */
#define WINDOW_US 700000 /* longer than a worker takes to start */
#define CORES_PER_WORKER 2
#define MEMORY_PER_WORKER (8 * GIB)
#define QUICK_JOBS_PER_WORKER 6 /* fewer are done before another worker has started */
#define LARGE_SHARE 64          /* a problem with this share of the memory runs alone */
#define MAX_THREADS 16
#define CORES_PER_BUILDER 4 /* a worker without a context runs beside a program */

static_assert(MAX_DEVICES <= 64, "a set of GPUs is the bits of a uint64_t");

static struct lane *lanes;

struct lane *lane_of(const struct device *device, void (*on_change)(void))
{
    struct lane *lane = lanes;
    uint64_t bit = !device->without_context; /* such a lane is no job's spare */

    for (; lane && (strcmp(lane->device.uuid, device->uuid) != 0 ||
                    lane->device.without_context != device->without_context);
         lane = lane->next)
        bit <<= !lane->device.without_context;
    if (!lane) {
        lane = NEW(struct lane);
        lane->bit = bit;
        lookout_init(&lane->lookout, &lane->device, on_change);
        LL_APPEND(lanes, lane);
    }
    lane->device = *device;
    return lane;
}

struct lane *lane_first(void)
{
    return lanes;
}

uint64_t lane_default_workspace(const struct device *device)
{
    uint64_t bytes = device->memory_bytes / 4;

    return settings.gpu_memory_bytes ? MIN(bytes, settings.gpu_memory_bytes / 2) : bytes;
}

static bool is_large(const struct lane *lane, const struct demand *demand)
{
    return demand->tensor_bytes > lane->device.memory_bytes / LARGE_SHARE;
}

static bool has_one_worker(const struct lane *lane)
{
    return lane->lookout.exclusive || lane->device.profile_json || settings.workers == 1 ||
           (settings.gpu_memory_bytes && !settings.workers);
}

static size_t count_active(const struct lane *also)
{
    size_t count = 0;

    for (const struct lane *lane = lanes; lane; lane = lane->next)
        count += lane == also || lane->running > 0;
    return MAX(count, 1);
}

/* Each context takes most of a gigabyte, which another program on the GPU may need. */
static size_t crew_limit(const struct lane *lane, bool exhaustive)
{
    if (has_one_worker(lane) || lane->lookout.others)
        return 1;
    if (settings.workers)
        return settings.workers;
    if (!lane->lookout.known)
        return 1;
    size_t limit = exhaustive ? FULL_CREW : MIN(QUICK_CREW + lane->extra_workers, FULL_CREW);
    limit = MIN(limit, uv_available_parallelism() / CORES_PER_WORKER / count_active(lane));
    return MAX(MIN(limit, lane->device.memory_bytes / MEMORY_PER_WORKER), 1);
}

bool lane_admits(const struct lane *lane, const struct demand *demand)
{
    const struct lookout *lookout = &lane->lookout;

    if (lane->running == 0)
        return true;
    if (lane->device.without_context)
        return lane->running < MIN(uv_available_parallelism() / CORES_PER_BUILDER, FULL_CREW);
    if (!lookout->has_report || has_one_worker(lane) || lane->running_large > 0 ||
        is_large(lane, demand))
        return false;
    if (demand->priority == PRIORITY_BACKGROUND &&
        lane->running_at[PRIORITY_BACKGROUND] >= BACKGROUND_CREW)
        return false;
    /* A list's job may take many seconds. */
    if (demand->priority < PRIORITY_BATCH && lane->running_at[demand->priority] == 0)
        return true;
    return lane->running < crew_limit(lane, demand->exhaustive) &&
           (demand->exhaustive || lane->running < lookout->workers ||
            lane->backlog >= QUICK_JOBS_PER_WORKER * lane->running);
}

void lane_enter(struct lane *lane, const struct demand *demand)
{
    lane->running++;
    lane->running_at[demand->priority]++;
    lane->running_large += is_large(lane, demand);
}

static void review_crew(struct lane *lane)
{
    double now_us = clock_us();
    double window_us = now_us - lane->window_start_us;

    if (lane->backlog == 0) {
        lane->extra_workers = 0;
        lane->window_start_us = 0;
    } else if (window_us > WINDOW_US) {
        if (lane->window_start_us > 0 && lane->turns.held_us - lane->window_held_us < window_us / 2)
            lane->extra_workers += QUICK_CREW;
        lane->window_start_us = now_us;
        lane->window_held_us = lane->turns.held_us;
    }
}

void lane_leave(struct lane *lane, const struct demand *demand)
{
    review_crew(lane);
    lane->running--;
    lane->running_at[demand->priority]--;
    lane->running_large -= lane->running_large > 0;
}

void lane_share_cores(const struct lane *lane, Pretune__Job *job)
{
    size_t limit = crew_limit(lane, job->effort == EFFORT_EXHAUSTIVE);
    bool is_background = lane->running == lane->running_at[PRIORITY_BACKGROUND];
    size_t wanted = is_background ? MIN(lane->running + lane->backlog, BACKGROUND_CREW)
                                  : lane->running + lane->backlog;
    size_t crew = MAX(MIN(limit, wanted), 1) * count_active(lane);
    size_t cores = uv_available_parallelism();

    job->crew = (uint32_t)crew;
    /* Threads spend part of their time waiting for that lock. */
    job->threads = (uint32_t)MIN(MIN(howmany(3 * cores, 2 * crew), cores), MAX_THREADS);
}
