/* The queues, and which job starts on which GPU. */
#include <utlist.h>

#include "daemon/base/channel.h"
#include "daemon/base/log.h"
#include "daemon/db/tables/kernel_cache_sql.h"
#include "daemon/db/tables/nearest_sql.h"
#include "daemon/schedule/gpus/presence.h"
#include "daemon/schedule/jobs/job.h"
#include "daemon/schedule/jobs/supervisor.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* One user's jobs of one priority. Users take turns: whose job has started goes to the back. */
struct line {
    const struct account *user;
    struct job *jobs;
    struct line *prev, *next;
};

static struct line *lines[PRIORITY_COUNT];
static size_t lengths[PRIORITY_COUNT];
static uv_idle_t dispatcher;
static bool stopping;
static uint64_t jobs_started;

/* A captured graph that the reference cannot compute has no tensors here, and is never run. */
static uint64_t tensor_bytes_of(const char *line)
{
    struct problem problem;
    struct error ignored;

    if (!problem_parse(line, &problem, &ignored))
        return 0;
    return graph_buffer_bytes(&problem.graph);
}

static bool may_use(const struct job *job, const struct gpu_queue *gpu_queue)
{
    return gpu_queue == job->placement.home || (job->placement.spares & gpu_queue->bit);
}

static void count_backlog(const struct job *job, int change)
{
    lengths[job->priority] += (size_t)change;
    for (struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue; gpu_queue = gpu_queue->next)
        if (may_use(job, gpu_queue))
            gpu_queue->backlog += (size_t)change;
}

static struct line *line_of(const struct job *job)
{
    struct line *line;

    DL_SEARCH_SCALAR(lines[job->priority], line, user, job->placement.user);
    if (!line) {
        line = NEW(struct line);
        line->user = job->placement.user;
        DL_PREPEND(lines[job->priority], line);
    }
    return line;
}

void dispatch_enqueue(struct job *job)
{
    bool exhaustive =
        job_run_effort(&job->requirements, job->priority, job->slot->entry) == EFFORT_EXHAUSTIVE;

    job->resources = (struct job_resources){
        job->priority, exhaustive && !requirements_are_one_off(&job->requirements),
        tensor_bytes_of(job->slot->problem)};
    job->queued = true;
    struct line *line = line_of(job);
    DL_APPEND(line->jobs, job);
    count_backlog(job, 1);
    dispatch_soon();
}

void dispatch_dequeue(struct job *job)
{
    struct line *line = line_of(job);

    job->queued = false;
    DL_DELETE(line->jobs, job);
    count_backlog(job, -1);
}

void dispatch_leave(struct job *job)
{
    gpu_queue_leave(job->job_run.gpu_queue, &job->resources);
    dispatch_soon();
}

static void on_run_done(struct job_run *job_run, const struct error *error)
{
    struct job *job = CONTAINER_OF(job_run, struct job, job_run);

    dispatch_leave(job);
    scheduler_on_ended(job, error);
}

static void read_hints(struct db_task *task, struct db *db)
{
    struct job *job = CONTAINER_OF(task, struct job, hints_task);
    struct job_run *job_run = &job->job_run;

    if (job->resources.exhaustive)
        job_run->hints = nearest_sql_winners(db, job_run->environment, job->slot->type->name,
                                             job->slot->problem);
    if (job->requirements.dynamic)
        job_run->topology = kernel_cache_sql_read(db, job_run->environment, job->slot->problem);
}

/* A program or a client may have come since the job was given its lane. */
static void assign(struct job *job)
{
    supervisor_assign(&job->job_run);
    dispatch_soon();
}

/* A search does without its hints if they cannot be read. */
static void on_hints_read(struct db_task *task, const struct error *error)
{
    (void)error;
    assign(CONTAINER_OF(task, struct job, hints_task));
}

void dispatch_run(struct job *job)
{
    if (stopping)
        return;
    jobs_started++;
    log_debug("starting %.300s on GPU %s", job->slot->problem,
              job->job_run.gpu_queue->device.alias);
    job->hints_task = (struct db_task){read_hints, on_hints_read, .durable = false};
    if (job->resources.exhaustive || job->requirements.dynamic)
        db_tasks_scan(&job->hints_task);
    else
        assign(job);
}

static void start(struct job *job, struct gpu_queue *gpu_queue)
{
    Pretune__Environment environment =
        inventory_environment(&gpu_queue->device, job->placement.libraries);

    job->started = true;
    gpu_queue_enter(gpu_queue, &job->resources);
    job->job_run = (struct job_run){
        job->slot,
        gpu_queue,
        job->placement.libraries,
        job->requirements,
        job->priority,
        &job->progress,
        .done = on_run_done,
        .environment = must(message_copy(&environment.base)),
    };
    job_lease_claim(job);
}

/* A program could start at any moment, and would find the GPU locked. */
static void leave_for_warm(struct job *job)
{
    static const struct error locked = {
        STATUS_SHORTAGE, "in exclusive-process mode nothing is tuned in the background; "
                         "it is kept for pretune warm --missed"};

    job->started = true;
    scheduler_on_ended(job, &locked);
}

static bool are_all_taken(const struct job *job)
{
    for (struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue; gpu_queue = gpu_queue->next)
        if (may_use(job, gpu_queue) &&
            occupancy_monitor_vacancy(&gpu_queue->monitor) != VACANCY_TAKEN)
            return false;
    return true;
}

/* Whoever waits gets a vacant GPU of theirs if there is one, and otherwise the one they named. */
static bool is_welcome(const struct job *job, struct gpu_queue *gpu_queue)
{
    bool insists = job->priority != PRIORITY_BACKGROUND && gpu_queue == job->placement.home;

    if (job->priority == PRIORITY_BACKGROUND && presence_covers(&gpu_queue->device))
        return false;
    return (insists && !job->placement.spares) ||
           occupancy_monitor_vacancy(&gpu_queue->monitor) == VACANCY_VACANT ||
           (insists && are_all_taken(job));
}

/* The first that the lane would take, or that has to wait for room there. */
static struct job *first_for(struct gpu_queue *gpu_queue, const struct line *line)
{
    const struct placement *turned_away = NULL;

    for (struct job *job = line->jobs; job; job = job->next) {
        if (!may_use(job, gpu_queue) || (turned_away && turned_away->home == job->placement.home &&
                                         turned_away->spares == job->placement.spares))
            continue;
        if (!gpu_queue_admits(gpu_queue, &job->resources) || is_welcome(job, gpu_queue) ||
            (job->priority == PRIORITY_BACKGROUND && gpu_queue->monitor.exclusive))
            return job;
        turned_away = &job->placement;
    }
    return NULL;
}

static bool gives_way_to_program(const struct job_run *job_run, const void *unused)
{
    (void)unused;
    return job_run->priority == PRIORITY_BACKGROUND;
}

static bool gives_way_to_own_client(const struct job_run *job_run, const void *unused)
{
    (void)unused;
    return CONTAINER_OF(job_run, const struct job, job_run)->is_too_long;
}

static bool gives_way_to_job(const struct job_run *job_run, const void *context)
{
    const struct job *waiting = context;

    return CONTAINER_OF(job_run, const struct job, job_run)->resources.exhaustive &&
           job_run->priority > waiting->priority &&
           (job_run->priority == PRIORITY_BACKGROUND || waiting->priority == PRIORITY_BLOCKED);
}

static void interrupt_jobs(struct gpu_queue *gpu_queue)
{
    if (gpu_queue->monitor.others || presence_covers(&gpu_queue->device)) {
        while (supervisor_interrupt(gpu_queue, gives_way_to_program, NULL))
            continue;
        supervisor_retire_idle(gpu_queue, true);
    }
    while (supervisor_interrupt(gpu_queue, gives_way_to_own_client, NULL))
        continue;
}

/* Where the next job finds no room, a running one may give way, for the next round. */
static struct job *pick(struct gpu_queue *gpu_queue)
{
    for (int priority = 0; gpu_queue->backlog > 0 && priority < PRIORITY_COUNT; priority++) {
        for (struct line *line = lines[priority]; line; line = line->next) {
            struct job *job = first_for(gpu_queue, line);
            if (!job)
                continue;
            if (!gpu_queue_admits(gpu_queue, &job->resources)) {
                supervisor_interrupt(gpu_queue, gives_way_to_job, job);
                return NULL;
            }
            DL_DELETE(lines[priority], line);
            DL_APPEND(lines[priority], line);
            return job;
        }
    }
    return NULL;
}

/* One job for each lane in turn, so that a short list is spread too. */
static void dispatch(uv_idle_t *handle)
{
    uv_idle_stop(handle);
    for (struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue && !stopping;
         gpu_queue = gpu_queue->next) {
        interrupt_jobs(gpu_queue);
        struct job *job = pick(gpu_queue);
        if (!job)
            continue;
        dispatch_dequeue(job);
        dispatch_soon();
        if (job->priority == PRIORITY_BACKGROUND && gpu_queue->monitor.exclusive)
            leave_for_warm(job);
        else
            start(job, gpu_queue);
    }
}

/* From the loop, so that a job that fails at once never calls back into whoever asked for it. */
void dispatch_soon(void)
{
    if (!dispatcher.loop)
        uv_idle_init(uv_default_loop(), &dispatcher);
    uv_idle_start(&dispatcher, dispatch);
}

size_t dispatch_count_held(void)
{
    bool is_any_taken = false;

    for (const struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue;
         gpu_queue = gpu_queue->next) {
        if (gpu_queue->running > 0)
            return 0;
        is_any_taken |= gpu_queue->backlog > 0 &&
                        (gpu_queue->monitor.taken || presence_covers(&gpu_queue->device));
    }
    return is_any_taken ? lengths[PRIORITY_BACKGROUND] : 0;
}

uint64_t dispatch_count_started(void)
{
    return jobs_started;
}

void dispatch_stop(void)
{
    stopping = true;
}
