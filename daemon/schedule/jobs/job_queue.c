#include "daemon/schedule/jobs/job_queue.h"

#include <utlist.h>

#include "daemon/base/channel.h"
#include "daemon/schedule/gpus/presence.h"
#include "daemon/schedule/jobs/job.h"
#include "daemon/schedule/jobs/supervisor.h"
#include "proto/base/memory.h"

/* One user's jobs of one priority. It goes to the back of its list when one of them starts. */
struct user_queue {
    const struct account *user;
    struct job *jobs;
    struct user_queue *prev, *next;
};

static struct user_queue *queues[PRIORITY_COUNT];
static size_t lengths[PRIORITY_COUNT];
static uv_idle_t dispatcher;
static bool stopping;

/* A captured graph that the reference cannot compute has no tensors here, and is never run. */
static uint64_t tensor_bytes_of(const char *text)
{
    struct problem problem;
    struct error ignored;

    if (!problem_parse(text, &problem, &ignored))
        return 0;
    return graph_buffer_bytes(&problem.graph);
}

static bool may_use(const struct job *job, const struct gpu_queue *gpu_queue)
{
    return gpu_queue == job->placement.home || (job->placement.alternatives & gpu_queue->bit);
}

static void count_queued(const struct job *job, int change)
{
    lengths[job->priority] += (size_t)change;
    for (struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue; gpu_queue = gpu_queue->next)
        if (may_use(job, gpu_queue))
            gpu_queue->queued_jobs += (size_t)change;
}

static struct user_queue *queue_of(const struct job *job)
{
    struct user_queue *queue;

    DL_SEARCH_SCALAR(queues[job->priority], queue, user, job->placement.user);
    if (!queue) {
        queue = NEW(struct user_queue);
        queue->user = job->placement.user;
        DL_PREPEND(queues[job->priority], queue);
    }
    return queue;
}

void job_queue_add(struct job *job)
{
    bool exhaustive =
        job_run_effort(&job->requirements, job->priority, job->slot->entry) == EFFORT_EXHAUSTIVE;

    job->resources = (struct job_resources){
        job->priority, exhaustive && !requirements_are_one_off(&job->requirements),
        tensor_bytes_of(job->slot->problem)};
    job->queued = true;
    struct user_queue *queue = queue_of(job);
    DL_APPEND(queue->jobs, job);
    count_queued(job, 1);
    job_queue_dispatch_soon();
}

void job_queue_remove(struct job *job)
{
    struct user_queue *queue = queue_of(job);

    job->queued = false;
    DL_DELETE(queue->jobs, job);
    count_queued(job, -1);
}

static bool are_all_taken(const struct job *job)
{
    for (struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue; gpu_queue = gpu_queue->next)
        if (may_use(job, gpu_queue) &&
            occupancy_monitor_vacancy(&gpu_queue->monitor) != VACANCY_TAKEN)
            return false;
    return true;
}

/* Says whether the job should start on this GPU, given who else uses it. A client that waits gets a
 * vacant one of its GPUs if there is one, and otherwise the one that it named. */
static bool should_use(const struct job *job, struct gpu_queue *gpu_queue)
{
    bool is_awaited_here = job->priority != PRIORITY_BACKGROUND && gpu_queue == job->placement.home;

    if (job->priority == PRIORITY_BACKGROUND && presence_covers(&gpu_queue->device))
        return false;
    return (is_awaited_here && !job->placement.alternatives) ||
           occupancy_monitor_vacancy(&gpu_queue->monitor) == VACANCY_VACANT ||
           (is_awaited_here && are_all_taken(job));
}

/* Returns the queue's first job that should start on the GPU, or has to wait for room there. It
 * also returns a background job for a GPU in exclusive-process mode, which then fails at once. */
static struct job *first_for(struct gpu_queue *gpu_queue, const struct user_queue *queue)
{
    const struct placement *turned_away = NULL;

    for (struct job *job = queue->jobs; job; job = job->next) {
        if (!may_use(job, gpu_queue) || (turned_away && turned_away->home == job->placement.home &&
                                         turned_away->alternatives == job->placement.alternatives))
            continue;
        if (!gpu_queue_admits(gpu_queue, &job->resources) || should_use(job, gpu_queue) ||
            (job->priority == PRIORITY_BACKGROUND && gpu_queue->monitor.exclusive))
            return job;
        turned_away = &job->placement;
    }
    return NULL;
}

/* A background job gives way to a program on its GPU, and an exhaustive search to a client that
 * waits for a quick one of the same problem. */
static bool must_give_way(const struct job_run *run, const void *has_program)
{
    return (*(const bool *)has_program && run->priority == PRIORITY_BACKGROUND) ||
           CONTAINER_OF(run, const struct job, run)->is_too_long;
}

/* An exhaustive search makes room for a more urgent job if it is background work, or if a client is
 * blocked on that job. */
static bool gives_way_to_job(const struct job_run *run, const void *context)
{
    const struct job *waiting = context;

    return CONTAINER_OF(run, const struct job, run)->resources.exhaustive &&
           run->priority > waiting->priority &&
           (run->priority == PRIORITY_BACKGROUND || waiting->priority == PRIORITY_BLOCKED);
}

static void interrupt_jobs(struct gpu_queue *gpu_queue)
{
    bool has_program = gpu_queue->monitor.others || presence_covers(&gpu_queue->device);

    while (supervisor_interrupt(gpu_queue, must_give_way, &has_program))
        continue;
    if (has_program)
        supervisor_retire_idle(gpu_queue, true);
}

/* Returns the job to start on the GPU now, or NULL. If the next job finds no room, a running one
 * may be interrupted, which makes room for the next round. */
static struct job *choose_job(struct gpu_queue *gpu_queue)
{
    for (int priority = 0; gpu_queue->queued_jobs > 0 && priority < PRIORITY_COUNT; priority++) {
        for (struct user_queue *queue = queues[priority]; queue; queue = queue->next) {
            struct job *job = first_for(gpu_queue, queue);
            if (!job)
                continue;
            if (!gpu_queue_admits(gpu_queue, &job->resources)) {
                supervisor_interrupt(gpu_queue, gives_way_to_job, job);
                return NULL;
            }
            DL_DELETE(queues[priority], queue);
            DL_APPEND(queues[priority], queue);
            return job;
        }
    }
    return NULL;
}

/* A round starts at most one job on each GPU, so that even a short list is spread over them. */
static void dispatch(uv_idle_t *handle)
{
    uv_idle_stop(handle);
    for (struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue && !stopping;
         gpu_queue = gpu_queue->next) {
        interrupt_jobs(gpu_queue);
        struct job *job = choose_job(gpu_queue);
        if (!job)
            continue;
        job_queue_remove(job);
        job_queue_dispatch_soon();
        job->start(job, gpu_queue);
    }
}

void job_queue_dispatch_soon(void)
{
    /* Until the first job is queued, no change of a GPU's state calls for anything. */
    if (!dispatcher.loop) {
        uv_idle_init(uv_default_loop(), &dispatcher);
        gpu_queue_watch(job_queue_dispatch_soon);
    }
    uv_idle_start(&dispatcher, dispatch);
}

size_t job_queue_count_held(void)
{
    bool is_any_taken = false;

    for (const struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue;
         gpu_queue = gpu_queue->next) {
        if (gpu_queue->running > 0)
            return 0;
        is_any_taken |= gpu_queue->queued_jobs > 0 &&
                        (gpu_queue->monitor.taken || presence_covers(&gpu_queue->device));
    }
    return is_any_taken ? lengths[PRIORITY_BACKGROUND] : 0;
}

bool job_queue_is_stopped(void)
{
    return stopping;
}

void job_queue_stop(void)
{
    stopping = true;
}
