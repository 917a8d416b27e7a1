#include "daemon/schedule/jobs/scheduler.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/cache/changes.h"
#include "daemon/cache/counts.h"
#include "daemon/policy/result_order.h"
#include "daemon/schedule/backlog/backlog_queue.h"
#include "daemon/schedule/jobs/job.h"
#include "proto/base/memory.h"
#include "proto/wire/frame.h"
#include "proto/wire/stream.h"

/* An entry that was noisy again on a GPU that seemed vacant waits this long for another try. */
#define REMEASURE_PAUSE_MS (10 * INT64_C(60000))

struct want {
    struct job *job;
    struct site site;
    struct needs needs;
    enum priority priority;
    want_done *done;
    void *context;
    struct want *prev, *next;
};

struct pending_job {
    struct job job;
    int64_t since_ms;
    struct pending_job *prev, *next;
};

static struct pending_job *pending_jobs; /* oldest first */
static uint64_t jobs_pending;

/* The earliest of those with the highest priority and then the least effort, or NULL. */
static const struct want *most_urgent(const struct job *job)
{
    const struct want *first = job->wants;

    for (const struct want *want = first; want; want = want->next)
        if (want->priority < first->priority ||
            (want->priority == first->priority && want->needs.effort < first->needs.effort))
            first = want;
    return first;
}

/* The dispatcher then decides whether the job has to give way. */
static void review_started(struct job *job, const struct want *first)
{
    job->assignment.priority = first ? first->priority : PRIORITY_BACKGROUND;
    job->is_too_long =
        job->demand.exhaustive && first && first->priority != PRIORITY_BACKGROUND &&
        assignment_effort(&first->needs, first->priority, job->slot->entry) < EFFORT_EXHAUSTIVE;
    dispatch_soon();
}

static void follow_wants(struct job *job)
{
    const struct want *first = most_urgent(job);

    if (job->started)
        review_started(job, first);
    if (!first || job->started)
        return;
    bool stays = job->queued && job->priority == first->priority &&
                 job->needs.effort == first->needs.effort && job->site.home == first->site.home &&
                 job->site.spares == first->site.spares && job->site.user == first->site.user;
    if (job->queued && !stays)
        dispatch_dequeue(job);
    needs_free(&job->needs);
    job->needs = needs_copy(&first->needs);
    job->site = first->site;
    job->priority = first->priority;
    if (!stays)
        dispatch_enqueue(job);
}

static void attach(struct slot *slot, struct want *want)
{
    bool is_errand = needs_errand(&want->needs);
    struct job *job = is_errand ? NULL : slot->job;

    if (!job) {
        struct pending_job *pending = NEW(struct pending_job);
        pending->since_ms = clock_ms();
        DL_APPEND(pending_jobs, pending);
        job = &pending->job;
        job->slot = slot;
        index_hold_again(slot);
        jobs_pending++;
    }
    if (!is_errand)
        slot->job = job;
    want->job = job;
    DL_APPEND(job->wants, want);
    follow_wants(job);
}

static void end_want(struct want *want)
{
    needs_free(&want->needs);
    free(want);
}

static void free_job(struct job *job)
{
    struct pending_job *pending = (struct pending_job *)job;

    DL_DELETE(pending_jobs, pending);
    fleet_release(job);
    assignment_free(&job->assignment);
    needs_free(&job->needs);
    candidates_free(&job->progress.candidates);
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
static bool is_served(const struct want *want, const struct job *job, const struct error *error)
{
    const Pretune__Entry *entry = job->slot->entry;
    bool is_own = entry && order_by_making(entry, &job->made) == 0;

    return ((error || is_own) && needs_include(&job->needs, &want->needs)) ||
           coverage_is_complete(entry, &want->needs);
}

void scheduler_conclude(struct job *job, const struct error *error)
{
    struct slot *slot = job->slot;

    if (error && error->status != STATUS_PENDING)
        log_warning("cannot tune %.300s: %s", slot->problem, error->message);
    else if (!error && slot->entry && job->made.effort)
        log_result(slot);
    if (error || coverage_holds(slot->entry, &job->needs))
        slot->leases_awaited = 0;
    slot->job = NULL;
    while (job->wants) {
        struct want *want = job->wants;
        DL_DELETE(job->wants, want);
        if (!is_served(want, job, error)) {
            attach(slot, want);
            continue;
        }
        want->done(want->context, (struct errand_result){0}, error);
        end_want(want);
    }
    if (!error && scheduler_should_remeasure(slot))
        scheduler_remeasure(slot, &job->site, &job->needs);
    free_job(job);
}

static Pretune__Entry *merge(void *context, const struct slot *slot)
{
    struct job *job = context;
    Pretune__Entry *entry = assignment_merge(&job->assignment);

    (void)slot;
    if (entry)
        job->made = *entry;
    return entry;
}

static void end_errand(struct job *job, const struct error *error)
{
    struct want *want = job->wants;

    want->done(want->context,
               (struct errand_result){job->assignment.entry, job->assignment.engines}, error);
    end_want(want);
    free_job(job);
}

void scheduler_on_ended(struct job *job, const struct error *error)
{
    if (!needs_errand(&job->needs) && job->assignment.started_us > 0)
        counts_job(job->slot, error ? (clock_us() - job->assignment.started_us) / 1e3
                                    : job->assignment.entry->tuning_ms);
    if (needs_errand(&job->needs)) {
        end_errand(job, error);
    } else if (!error) {
        changes_entry(job->slot, merge, fleet_publish, job);
    } else if (error->status == STATUS_PENDING && job->wants) {
        log_info("%.300s waits: %s", job->slot->problem, error->message);
        fleet_release(job);
        history_add_progress(&job->assignment.history, &job->progress.candidates);
        assignment_free(&job->assignment);
        job->started = job->is_too_long = false;
        follow_wants(job);
    } else {
        scheduler_conclude(job, error);
    }
}

struct want *scheduler_want(struct slot *slot, const struct site *site, const struct needs *needs,
                            enum priority priority, want_done *done, void *context)
{
    struct want *want = NEW(struct want);

    if (priority == PRIORITY_BLOCKED && needs->effort == EFFORT_EXHAUSTIVE && !needs_errand(needs))
        priority = PRIORITY_BLOCKED_EXHAUSTIVE;
    *want = (struct want){NULL, *site, needs_copy(needs), priority, done, .context = context};
    attach(slot, want);
    return want;
}

void scheduler_cancel(struct want *want)
{
    struct job *job = want->job;

    DL_DELETE(job->wants, want);
    end_want(want);
    if (job->wants || job->started) {
        follow_wants(job);
        return;
    }
    dispatch_dequeue(job);
    job->slot->job = NULL;
    free_job(job);
}

bool scheduler_has_started(const struct want *want)
{
    return want->job->started;
}

static void copy_candidates(struct candidates *to, Pretune__Candidate *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        APPEND(to->items, to->count) = must(message_copy(&items[i]->base));
}

Pretune__Entry *scheduler_read_progress(const struct want *want)
{
    const struct job *job = want->job;
    Pretune__Entry *entry = NEW(Pretune__Entry);
    struct candidates progress = {0};

    copy_candidates(&progress, job->progress.candidates.items, job->progress.candidates.count);
    history_add_progress(&job->assignment.history, &progress);
    pretune__entry__init(entry);
    entry->candidates = progress.items;
    entry->n_candidates = progress.count;
    entry->rotating = job->progress.rotating;
    return entry;
}

void scheduler_resume(struct want *want, const Pretune__Entry *progress, int64_t since_ms)
{
    struct pending_job *pending = (struct pending_job *)want->job;
    struct job *job = want->job;

    pending->since_ms = MIN(pending->since_ms, since_ms);
    if (!progress || job->started || job->progress.candidates.count > 0)
        return;
    copy_candidates(&job->progress.candidates, progress->candidates, progress->n_candidates);
    job->progress.rotating = progress->rotating;
}

bool scheduler_should_remeasure(const struct slot *slot)
{
    return slot->entry && slot->entry->noisy && clock_ms() >= slot->remeasure_after_ms;
}

void scheduler_remeasure(struct slot *slot, const struct site *site, const struct needs *needs)
{
    struct needs clean = *needs;

    clean.clean = true;
    backlog_add(slot, site, &clean, (struct backlog_use){0});
    slot->remeasure_after_ms = clock_ms() + REMEASURE_PAUSE_MS;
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
    shown->priority =
        must_strdup(priorities[job->started ? job->assignment.priority : job->priority]);
    shown->effort = job->needs.effort;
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
