#include "daemon/schedule/jobs/scheduler.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/policy/result_order.h"
#include "daemon/schedule/jobs/inner_problems.h"
#include "daemon/schedule/jobs/job_queue.h"
#include "daemon/schedule/jobs/job_steps.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

struct job_waiter {
    struct job *job;
    struct placement placement;
    struct requirements requirements;
    enum priority priority;
    job_done *done;
    void *context;
    struct job_waiter *prev, *next;
};

static struct job *jobs; /* oldest first */
static uint64_t jobs_pending;
static scheduler_watcher *watcher;

static void on_job_done(struct job *job, const struct error *error);

/* ---- Asking for a job ---- */

/* Returns the waiter with the highest priority, among equals the one with the least effort, and
 * then the earliest. It returns NULL if the job has no waiter. */
static const struct job_waiter *most_urgent(const struct job *job)
{
    const struct job_waiter *first = job->waiters;

    for (const struct job_waiter *waiter = first; waiter; waiter = waiter->next)
        if (waiter->priority < first->priority ||
            (waiter->priority == first->priority &&
             waiter->requirements.effort < first->requirements.effort))
            first = waiter;
    return first;
}

/* Gives a started job the priority of its most urgent waiter, which may be NULL. The queue then
 * decides whether the job has to give way. */
static void review_started(struct job *job, const struct job_waiter *first)
{
    job->run.priority = first ? first->priority : PRIORITY_BACKGROUND;
    job->is_too_long =
        job->resources.exhaustive && first && first->priority != PRIORITY_BACKGROUND &&
        job_run_effort(&first->requirements, first->priority, job->slot->entry) < EFFORT_EXHAUSTIVE;
    job_queue_dispatch_soon();
}

/* Makes the job do what its most urgent waiter asks, and queues it. A job that is queued already
 * keeps its position unless its priority, effort or placement changes. */
static void follow_waiters(struct job *job)
{
    const struct job_waiter *first = most_urgent(job);

    if (job->started)
        review_started(job, first);
    if (!first || job->started)
        return;
    bool stays = job->queued && job->priority == first->priority &&
                 job->requirements.effort == first->requirements.effort &&
                 job->placement.home == first->placement.home &&
                 job->placement.alternatives == first->placement.alternatives &&
                 job->placement.user == first->placement.user;
    if (job->queued && !stays)
        job_queue_remove(job);
    requirements_free(&job->requirements);
    job->requirements = requirements_copy(&first->requirements);
    job->placement = first->placement;
    job->priority = first->priority;
    bool is_ready = inner_problems_prepare(job, job_queue_add);
    if (job->queued && !is_ready)
        job_queue_remove(job);
    if (!job->queued && is_ready)
        job_queue_add(job);
}

/* Adds the waiter to the slot's search, or to a new job if there is none or it asks for a one-off
 * job. */
static void attach(struct slot *slot, struct job_waiter *waiter)
{
    bool is_one_off = requirements_are_one_off(&waiter->requirements);
    struct job *job = is_one_off ? NULL : slot->job;

    if (!job) {
        job = NEW(struct job);
        *job = (struct job){slot, .since_ms = clock_ms(), .start = job_steps_start,
                            .done = on_job_done};
        DL_APPEND2(jobs, job, older, newer);
        index_hold_again(slot);
        jobs_pending++;
    }
    if (!is_one_off)
        slot->job = job;
    waiter->job = job;
    DL_APPEND(job->waiters, waiter);
    follow_waiters(job);
}

struct job_waiter *scheduler_request(struct slot *slot, const struct placement *placement,
                                     const struct requirements *requirements,
                                     enum priority priority, job_done *done, void *context)
{
    struct job_waiter *waiter = NEW(struct job_waiter);

    if (priority == PRIORITY_BLOCKED && requirements->effort == EFFORT_EXHAUSTIVE &&
        !requirements_are_one_off(requirements))
        priority = PRIORITY_BLOCKED_EXHAUSTIVE;
    *waiter = (struct job_waiter){NULL,     *placement, requirements_copy(requirements),
                                  priority, done,       .context = context};
    attach(slot, waiter);
    return waiter;
}

/* ---- The end of a job ---- */

static void end_waiter(struct job_waiter *waiter)
{
    requirements_free(&waiter->requirements);
    free(waiter);
}

static void free_job(struct job *job)
{
    DL_DELETE2(jobs, job, older, newer);
    job_steps_release_lease(job);
    inner_problems_free(job);
    job_run_free(&job->run);
    requirements_free(&job->requirements);
    candidates_free(&job->progress.candidates);
    message_free(job->made);
    jobs_pending--;
    index_release(job->slot);
    free(job);
}

static void log_result(const struct slot *slot)
{
    const Pretune__Entry *entry = slot->entry;
    const Pretune__Candidate *best = entry->n_candidates ? entry->candidates[0] : NULL;
    char winner[160] = "no candidate";

    if (best && best->outcome == OUTCOME_RANKED)
        snprintf(winner, sizeof winner, entry->measured ? "%s, %.1f us" : "%s, unmeasured",
                 best->algo, best->time_us);
    log_info("tuned %.300s in %.2f s: %s%s", slot->problem, entry->tuning_ms / 1e3, winner,
             entry->noisy ? ", noisy" : "");
}

/* Says whether the ended job settles the waiter's request. It does not if the waiter asked for more
 * than the job searched for. Nor does it if the entry has been cleared or replaced by a merge
 * since, unless the entry now has all that the waiter requires. */
static bool is_served(const struct job_waiter *waiter, const struct job *job,
                      const struct error *error)
{
    const Pretune__Entry *entry = job->slot->entry;
    bool is_own = entry && job->made && result_order_by_origin(entry, job->made) == 0;

    return ((error || is_own) && requirements_include(&job->requirements, &waiter->requirements)) ||
           hit_check_is_complete(entry, &waiter->requirements);
}

/* Ends a search. It calls the waiters that it has served, and gives the others a new job. */
static void conclude(struct job *job, const struct error *error)
{
    struct slot *slot = job->slot;

    if (error && error->status != STATUS_PENDING)
        log_warning("cannot tune %.300s: %s", slot->problem, error->message);
    else if (!error && slot->entry && job->made)
        log_result(slot);
    if (error || hit_check_holds(slot->entry, &job->requirements))
        slot->leases_awaited = 0;
    slot->job = NULL;
    while (job->waiters) {
        struct job_waiter *waiter = job->waiters;
        DL_DELETE(job->waiters, waiter);
        if (!is_served(waiter, job, error)) {
            attach(slot, waiter);
            continue;
        }
        waiter->done(waiter->context, (struct one_off_result){0}, error);
        end_waiter(waiter);
    }
    if (!error && watcher)
        watcher(slot, &job->placement, &job->requirements);
    free_job(job);
}

static void on_job_done(struct job *job, const struct error *error)
{
    struct job_waiter *waiter = job->waiters;

    if (requirements_are_one_off(&job->requirements)) {
        waiter->done(waiter->context, (struct one_off_result){job->run.entry, job->run.engines},
                     error);
        end_waiter(waiter);
        free_job(job);
    } else if (error && error->status == STATUS_PENDING && waiter) {
        log_info("%.300s waits: %s", job->slot->problem, error->message);
        job_steps_release_lease(job);
        job_history_add_progress(&job->run.history, &job->progress.candidates);
        job_run_free(&job->run);
        job->started = job->is_too_long = false;
        follow_waiters(job);
    } else {
        conclude(job, error);
    }
}

void scheduler_cancel(struct job_waiter *waiter)
{
    struct job *job = waiter->job;

    DL_DELETE(job->waiters, waiter);
    end_waiter(waiter);
    if (job->waiters || job->started) {
        follow_waiters(job);
        return;
    }
    if (job->queued)
        job_queue_remove(job);
    job->slot->job = NULL;
    free_job(job);
}

/* ---- For the backlog ---- */

bool scheduler_has_started(const struct job_waiter *waiter)
{
    return waiter->job->started;
}

static void copy_candidates(struct candidates *to, Pretune__Candidate *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        APPEND(to->items, to->count) = must(message_copy(&items[i]->base));
}

Pretune__Entry *scheduler_read_progress(const struct job_waiter *waiter)
{
    const struct job *job = waiter->job;
    Pretune__Entry *entry = NEW(Pretune__Entry);
    struct candidates progress = {0};

    copy_candidates(&progress, job->progress.candidates.items, job->progress.candidates.count);
    job_history_add_progress(&job->run.history, &progress);
    pretune__entry__init(entry);
    entry->candidates = progress.items;
    entry->n_candidates = progress.count;
    entry->rotating = job->progress.rotating;
    return entry;
}

void scheduler_resume(struct job_waiter *waiter, const Pretune__Entry *progress, int64_t since_ms)
{
    struct job *job = waiter->job;

    job->since_ms = MIN(job->since_ms, since_ms);
    if (!progress || job->started || job->progress.candidates.count > 0)
        return;
    copy_candidates(&job->progress.candidates, progress->candidates, progress->n_candidates);
    job->progress.rotating = progress->rotating;
}

void scheduler_watch(scheduler_watcher *given)
{
    watcher = given;
}

/* ---- For the daemon ---- */

/* A job that waits for its inner problems is held if they are. */
static size_t count_held(void)
{
    size_t queued = job_queue_count_held();

    return queued > 0 ? queued + inner_problems_count_waiting() : 0;
}

bool scheduler_has_jobs(void)
{
    return jobs_pending > count_held();
}

/* A job that waits for another node's lease has started, but does not run. */
static bool is_running(const struct job *job)
{
    return job->started && !job->lease_watch.name;
}

static void show_job(Pretune__Stats *stats, const struct job *job)
{
    static const char *const priorities[] = {[PRIORITY_BLOCKED] = "blocked",
                                             [PRIORITY_BLOCKED_EXHAUSTIVE] = "blocked",
                                             [PRIORITY_BATCH] = "batch",
                                             [PRIORITY_BACKGROUND] = "background"};
    Pretune__PendingJob *shown = APPEND(stats->queue, stats->n_queue) = NEW(Pretune__PendingJob);

    pretune__pending_job__init(shown);
    shown->problem = must_strdup(job->slot->problem);
    shown->state = must_strdup(is_running(job) ? "running" : job->started ? "elsewhere" : "queued");
    shown->priority = must_strdup(priorities[job->started ? job->run.priority : job->priority]);
    shown->effort = job->requirements.effort;
    shown->age_ms = clock_ms() - job->since_ms;
}

void scheduler_read_stats(Pretune__Stats *stats)
{
    for (const struct job *job = jobs; job; job = job->newer)
        if (is_running(job) && stats->jobs_running++ < MAX_SHOWN_JOBS)
            show_job(stats, job);
    for (const struct job *job = jobs; job && stats->n_queue < MAX_SHOWN_JOBS; job = job->newer)
        if (!is_running(job))
            show_job(stats, job);
    stats->jobs_started = job_steps_count_started();
    stats->jobs_pending = jobs_pending;
    stats->jobs_held = count_held();
    process_read_stats(stats);
}

void scheduler_stop(void)
{
    job_queue_stop();
    process_stop_all();
}
