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

static bool may_use(const struct job *job, const struct lane *lane)
{
    return lane == job->site.home || (job->site.spares & lane->bit);
}

static void count_backlog(const struct job *job, int change)
{
    lengths[job->priority] += (size_t)change;
    for (struct lane *lane = lane_first(); lane; lane = lane->next)
        if (may_use(job, lane))
            lane->backlog += (size_t)change;
}

static struct line *line_of(const struct job *job)
{
    struct line *line;

    DL_SEARCH_SCALAR(lines[job->priority], line, user, job->site.user);
    if (!line) {
        line = NEW(struct line);
        line->user = job->site.user;
        DL_PREPEND(lines[job->priority], line);
    }
    return line;
}

void dispatch_enqueue(struct job *job)
{
    bool exhaustive =
        assignment_effort(&job->needs, job->priority, job->slot->entry) == EFFORT_EXHAUSTIVE;

    job->demand = (struct demand){job->priority, exhaustive && !needs_errand(&job->needs),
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
    lane_leave(job->assignment.lane, &job->demand);
    dispatch_soon();
}

static void on_assignment_done(struct assignment *assignment, const struct error *error)
{
    struct job *job = CONTAINER_OF(assignment, struct job, assignment);

    dispatch_leave(job);
    scheduler_on_ended(job, error);
}

static void read_hints(struct task *task, struct db *db)
{
    struct job *job = CONTAINER_OF(task, struct job, hints_task);
    struct assignment *assignment = &job->assignment;

    if (job->demand.exhaustive)
        assignment->hints =
            nearest_winners(db, assignment->environment, job->slot->type->name, job->slot->problem);
    if (job->needs.dynamic)
        assignment->topology = kernels_read(db, assignment->environment, job->slot->problem);
}

/* A program or a client may have come since the job was given its lane. */
static void assign(struct job *job)
{
    station_assign(&job->assignment);
    dispatch_soon();
}

/* A search does without its hints if they cannot be read. */
static void on_hints_read(struct task *task, const struct error *error)
{
    (void)error;
    assign(CONTAINER_OF(task, struct job, hints_task));
}

void dispatch_run(struct job *job)
{
    if (stopping)
        return;
    jobs_started++;
    log_debug("starting %.300s on GPU %s", job->slot->problem, job->assignment.lane->device.alias);
    job->hints_task = (struct task){read_hints, on_hints_read, .durable = false};
    if (job->demand.exhaustive || job->needs.dynamic)
        store_scan(&job->hints_task);
    else
        assign(job);
}

static void start(struct job *job, struct lane *lane)
{
    Pretune__Environment environment = inventory_environment(&lane->device, job->site.libraries);

    job->started = true;
    lane_enter(lane, &job->demand);
    job->assignment = (struct assignment){
        job->slot,
        lane,
        job->site.libraries,
        job->needs,
        job->priority,
        &job->progress,
        .done = on_assignment_done,
        .environment = must(message_copy(&environment.base)),
    };
    fleet_claim(job);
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
    for (struct lane *lane = lane_first(); lane; lane = lane->next)
        if (may_use(job, lane) && lookout_vacancy(&lane->lookout) != VACANCY_TAKEN)
            return false;
    return true;
}

/* Whoever waits gets a vacant GPU of theirs if there is one, and otherwise the one they named. */
static bool is_welcome(const struct job *job, struct lane *lane)
{
    bool insists = job->priority != PRIORITY_BACKGROUND && lane == job->site.home;

    if (job->priority == PRIORITY_BACKGROUND && presence_covers(&lane->device))
        return false;
    return (insists && !job->site.spares) || lookout_vacancy(&lane->lookout) == VACANCY_VACANT ||
           (insists && are_all_taken(job));
}

/* The first that the lane would take, or that has to wait for room there. */
static struct job *first_for(struct lane *lane, const struct line *line)
{
    const struct site *turned_away = NULL;

    for (struct job *job = line->jobs; job; job = job->next) {
        if (!may_use(job, lane) || (turned_away && turned_away->home == job->site.home &&
                                    turned_away->spares == job->site.spares))
            continue;
        if (!lane_admits(lane, &job->demand) || is_welcome(job, lane) ||
            (job->priority == PRIORITY_BACKGROUND && lane->lookout.exclusive))
            return job;
        turned_away = &job->site;
    }
    return NULL;
}

static bool gives_way_to_program(const struct assignment *assignment, const void *unused)
{
    (void)unused;
    return assignment->priority == PRIORITY_BACKGROUND;
}

static bool gives_way_to_own_client(const struct assignment *assignment, const void *unused)
{
    (void)unused;
    return CONTAINER_OF(assignment, const struct job, assignment)->is_too_long;
}

static bool gives_way_to_job(const struct assignment *assignment, const void *context)
{
    const struct job *waiting = context;

    return CONTAINER_OF(assignment, const struct job, assignment)->demand.exhaustive &&
           assignment->priority > waiting->priority &&
           (assignment->priority == PRIORITY_BACKGROUND || waiting->priority == PRIORITY_BLOCKED);
}

static void interrupt_jobs(struct lane *lane)
{
    if (lane->lookout.others || presence_covers(&lane->device)) {
        while (station_interrupt(lane, gives_way_to_program, NULL))
            continue;
        station_retire_idle(lane, true);
    }
    while (station_interrupt(lane, gives_way_to_own_client, NULL))
        continue;
}

/* Where the next job finds no room, a running one may give way, for the next round. */
static struct job *pick(struct lane *lane)
{
    for (int priority = 0; lane->backlog > 0 && priority < PRIORITY_COUNT; priority++) {
        for (struct line *line = lines[priority]; line; line = line->next) {
            struct job *job = first_for(lane, line);
            if (!job)
                continue;
            if (!lane_admits(lane, &job->demand)) {
                station_interrupt(lane, gives_way_to_job, job);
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
    for (struct lane *lane = lane_first(); lane && !stopping; lane = lane->next) {
        interrupt_jobs(lane);
        struct job *job = pick(lane);
        if (!job)
            continue;
        dispatch_dequeue(job);
        dispatch_soon();
        if (job->priority == PRIORITY_BACKGROUND && lane->lookout.exclusive)
            leave_for_warm(job);
        else
            start(job, lane);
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

    for (const struct lane *lane = lane_first(); lane; lane = lane->next) {
        if (lane->running > 0)
            return 0;
        is_any_taken |=
            lane->backlog > 0 && (lane->lookout.taken || presence_covers(&lane->device));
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
