#include "daemon/schedule/jobs/scheduler.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/cache/changes.h"
#include "daemon/cache/counts.h"
#include "daemon/policy/result_order.h"
#include "daemon/schedule/jobs/job.h"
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

struct pending_job {
    struct job job;
    int64_t since_ms;
    struct pending_job *prev, *next;
};

static struct pending_job *pending_jobs; /* oldest first */
static uint64_t jobs_pending;
static scheduler_watcher *watcher;

/* The earliest of those with the highest priority and then the least effort, or NULL. */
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

/* The dispatcher then decides whether the job has to give way. */
static void review_started(struct job *job, const struct job_waiter *first)
{
    job->job_run.priority = first ? first->priority : PRIORITY_BACKGROUND;
    job->is_too_long =
        job->resources.exhaustive && first && first->priority != PRIORITY_BACKGROUND &&
        job_run_effort(&first->requirements, first->priority, job->slot->entry) < EFFORT_EXHAUSTIVE;
    dispatch_soon();
}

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
                 job->placement.spares == first->placement.spares &&
                 job->placement.user == first->placement.user;
    if (job->queued && !stays)
        dispatch_dequeue(job);
    requirements_free(&job->requirements);
    job->requirements = requirements_copy(&first->requirements);
    job->placement = first->placement;
    job->priority = first->priority;
    if (!stays)
        dispatch_enqueue(job);
}

static void attach(struct slot *slot, struct job_waiter *waiter)
{
    bool is_one_off = requirements_are_one_off(&waiter->requirements);
    struct job *job = is_one_off ? NULL : slot->job;

    if (!job) {
        struct pending_job *pending = NEW(struct pending_job);
        pending->since_ms = clock_ms();
        DL_APPEND(pending_jobs, pending);
        job = &pending->job;
        job->slot = slot;
        index_hold_again(slot);
        jobs_pending++;
    }
    if (!is_one_off)
        slot->job = job;
    waiter->job = job;
    DL_APPEND(job->waiters, waiter);
    follow_waiters(job);
}

static void end_waiter(struct job_waiter *waiter)
{
    requirements_free(&waiter->requirements);
    free(waiter);
}

static void free_job(struct job *job)
{
    struct pending_job *pending = (struct pending_job *)job;

    DL_DELETE(pending_jobs, pending);
    job_lease_release(job);
    job_run_free(&job->job_run);
    requirements_free(&job->requirements);
    candidates_free(&job->progress.candidates);
    message_free(job->made);
    jobs_pending--;
    index_release(job->slot);
    free(pending);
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

/* Whoever asked for more than this job searched for gets a job of their own. So does everyone if
 * the entry is not the job's: cleared, or merged from elsewhere. */
static bool is_served(const struct job_waiter *waiter, const struct job *job,
                      const struct error *error)
{
    const Pretune__Entry *entry = job->slot->entry;
    bool is_own = entry && job->made && result_order_by_making(entry, job->made) == 0;

    return ((error || is_own) && requirements_include(&job->requirements, &waiter->requirements)) ||
           hit_check_is_complete(entry, &waiter->requirements);
}

void scheduler_conclude(struct job *job, const struct error *error)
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

static Pretune__Entry *merge(void *context, const struct slot *slot)
{
    struct job *job = context;
    Pretune__Entry *entry = job_run_merge(&job->job_run);

    (void)slot;
    if (entry) {
        Pretune__Entry made = *entry;
        made.n_candidates = made.n_plans = 0;
        made.topology = NULL;
        message_free(job->made);
        job->made = must(message_copy(&made.base));
    }
    return entry;
}

static void end_one_off(struct job *job, const struct error *error)
{
    struct job_waiter *waiter = job->waiters;

    waiter->done(waiter->context, (struct one_off_result){job->job_run.entry, job->job_run.engines},
                 error);
    end_waiter(waiter);
    free_job(job);
}

void scheduler_on_ended(struct job *job, const struct error *error)
{
    if (!requirements_are_one_off(&job->requirements) && job->job_run.started_us > 0)
        counts_job(job->slot, error ? (clock_us() - job->job_run.started_us) / 1e3
                                    : job->job_run.entry->tuning_ms);
    if (requirements_are_one_off(&job->requirements)) {
        end_one_off(job, error);
    } else if (!error) {
        changes_entry(job->slot, merge, job_lease_publish, job);
    } else if (error->status == STATUS_PENDING && job->waiters) {
        log_info("%.300s waits: %s", job->slot->problem, error->message);
        job_lease_release(job);
        job_history_add_progress(&job->job_run.history, &job->progress.candidates);
        job_run_free(&job->job_run);
        job->started = job->is_too_long = false;
        follow_waiters(job);
    } else {
        scheduler_conclude(job, error);
    }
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

void scheduler_cancel(struct job_waiter *waiter)
{
    struct job *job = waiter->job;

    DL_DELETE(job->waiters, waiter);
    end_waiter(waiter);
    if (job->waiters || job->started) {
        follow_waiters(job);
        return;
    }
    dispatch_dequeue(job);
    job->slot->job = NULL;
    free_job(job);
}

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
    job_history_add_progress(&job->job_run.history, &progress);
    pretune__entry__init(entry);
    entry->candidates = progress.items;
    entry->n_candidates = progress.count;
    entry->rotating = job->progress.rotating;
    return entry;
}

void scheduler_resume(struct job_waiter *waiter, const Pretune__Entry *progress, int64_t since_ms)
{
    struct pending_job *pending = (struct pending_job *)waiter->job;
    struct job *job = waiter->job;

    pending->since_ms = MIN(pending->since_ms, since_ms);
    if (!progress || job->started || job->progress.candidates.count > 0)
        return;
    copy_candidates(&job->progress.candidates, progress->candidates, progress->n_candidates);
    job->progress.rotating = progress->rotating;
}

void scheduler_watch(scheduler_watcher *given)
{
    watcher = given;
}

bool scheduler_has_jobs(void)
{
    return jobs_pending > dispatch_count_held();
}

static bool is_running(const struct job *job)
{
    return job->started && !job->lease_watch.name;
}

static void show_job(Pretune__Stats *stats, const struct pending_job *pending)
{
    static const char *const priorities[] = {[PRIORITY_BLOCKED] = "blocked",
                                             [PRIORITY_BLOCKED_EXHAUSTIVE] = "blocked",
                                             [PRIORITY_BATCH] = "batch",
                                             [PRIORITY_BACKGROUND] = "background"};
    const struct job *job = &pending->job;
    Pretune__PendingJob *shown = APPEND(stats->queue, stats->n_queue) = NEW(Pretune__PendingJob);

    pretune__pending_job__init(shown);
    shown->problem = must_strdup(job->slot->problem);
    shown->state = must_strdup(is_running(job) ? "running" : job->started ? "elsewhere" : "queued");
    shown->priority = must_strdup(priorities[job->started ? job->job_run.priority : job->priority]);
    shown->effort = job->requirements.effort;
    shown->age_ms = clock_ms() - pending->since_ms;
}

void scheduler_read_stats(Pretune__Stats *stats)
{
    for (const struct pending_job *pending = pending_jobs; pending; pending = pending->next)
        if (is_running(&pending->job) && stats->jobs_running++ < MAX_SHOWN_JOBS)
            show_job(stats, pending);
    for (const struct pending_job *pending = pending_jobs;
         pending && stats->n_queue < MAX_SHOWN_JOBS; pending = pending->next)
        if (!is_running(&pending->job))
            show_job(stats, pending);
    stats->jobs_started = dispatch_count_started();
    stats->jobs_pending = jobs_pending;
    stats->jobs_held = dispatch_count_held();
    stats->workers_started = process_count_started();
    stats->workers_running = process_count_running();
}

void scheduler_stop(void)
{
    dispatch_stop();
    process_stop_all();
}
