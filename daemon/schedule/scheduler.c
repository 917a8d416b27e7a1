#include "daemon/schedule/scheduler.h"

#include <utlist.h>
#include <uv.h>

#include "daemon/log.h"
#include "daemon/schedule/process.h"
#include "proto/memory.h"

/* One GPU's jobs, whichever library set they use. */
struct lane {
    char uuid[sizeof((struct device *)0)->uuid];
    struct job *queues[PRIORITY_COUNT];
    bool busy;
    struct lane *next;
};

struct job {
    struct slot *slot;
    struct station *station;
    struct lane *lane;
    struct needs needs;
    enum priority priority;
    bool started;
    struct want *wants;
    struct job *prev, *next;
};

struct want {
    struct job *job;
    struct station *station;
    struct needs needs;
    enum priority priority;
    want_done *done; /* NULL once detached */
    void *context;
    struct want *prev, *next;
};

static struct lane *lanes;
static uv_idle_t dispatcher;
static bool stopping;
static uint64_t jobs_started;
static uint64_t jobs_pending;
static size_t detached_wants;

static void dispatch_soon(void);

static struct lane *lane_of(const struct station *station)
{
    const struct device *device = station_device(station);
    struct lane *lane = lanes;

    while (lane && strcmp(lane->uuid, device->uuid) != 0)
        lane = lane->next;
    if (!lane) {
        lane = NEW(struct lane);
        memcpy(lane->uuid, device->uuid, sizeof lane->uuid);
        LL_PREPEND(lanes, lane);
    }
    return lane;
}

static void enqueue(struct job *job)
{
    DL_APPEND(job->lane->queues[job->priority], job);
}

static void dequeue(struct job *job)
{
    DL_DELETE(job->lane->queues[job->priority], job);
}

/* A job that has not started follows its most urgent want, the earliest of them. */
static void follow_wants(struct job *job)
{
    const struct want *first = job->wants;

    for (const struct want *want = first; want; want = want->next)
        if (want->priority < first->priority)
            first = want;
    if (!first || job->started)
        return;
    needs_free(&job->needs);
    job->needs = needs_copy(&first->needs);
    if (job->station == first->station && job->priority == first->priority)
        return;
    if (job->station)
        dequeue(job);
    job->station = first->station;
    job->lane = lane_of(first->station);
    job->priority = first->priority;
    enqueue(job);
    dispatch_soon();
}

static void attach(struct slot *slot, struct want *want)
{
    if (!slot->job) {
        slot->job = NEW(struct job);
        slot->job->slot = slot;
        index_hold_again(slot);
        jobs_pending++;
    }
    want->job = slot->job;
    DL_APPEND(slot->job->wants, want);
    follow_wants(slot->job);
}

static void take_off(struct want *want)
{
    DL_DELETE(want->job->wants, want);
}

static void free_want(struct want *want)
{
    needs_free(&want->needs);
    free(want);
}

static void free_job(struct job *job)
{
    needs_free(&job->needs);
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
    log_info("tuned %.300s in %.2f s: %s", slot->problem, entry->tuning_ms / 1e3, winner);
}

/* Whoever asked for more than this job searched for gets a job of their own. */
static void conclude(void *context, const struct error *error)
{
    struct job *job = context;
    struct slot *slot = job->slot;

    if (error)
        log_warning("cannot tune %.300s: %s", slot->problem, error->message);
    else
        log_result(slot);
    slot->job = NULL;
    while (job->wants) {
        struct want *want = job->wants;
        DL_DELETE(job->wants, want);
        if (!needs_include(&job->needs, &want->needs) &&
            !coverage_is_complete(slot->entry, &want->needs)) {
            attach(slot, want);
            continue;
        }
        if (want->done)
            want->done(want->context, error);
        else
            detached_wants--;
        free_want(want);
    }
    free_job(job);
}

static void on_searched(void *context, Pretune__Entry *entry, const struct error *error)
{
    struct job *job = context;

    job->lane->busy = false;
    dispatch_soon();
    if (entry)
        index_commit(job->slot, entry, conclude, job);
    else
        conclude(job, error);
}

static void start_next(struct lane *lane)
{
    for (int priority = 0; priority < PRIORITY_COUNT; priority++) {
        struct job *job = lane->queues[priority];
        if (!job)
            continue;
        dequeue(job);
        job->started = lane->busy = true;
        jobs_started++;
        station_search(job->station, job->slot, &job->needs, on_searched, job);
        return;
    }
}

static void dispatch(uv_idle_t *handle)
{
    uv_idle_stop(handle);
    for (struct lane *lane = lanes; lane && !stopping; lane = lane->next)
        if (!lane->busy)
            start_next(lane);
}

/* From the loop, so that a job that fails at once never calls back into whoever asked for it. */
static void dispatch_soon(void)
{
    if (!dispatcher.loop)
        uv_idle_init(uv_default_loop(), &dispatcher);
    uv_idle_start(&dispatcher, dispatch);
}

struct want *scheduler_want(struct slot *slot, struct station *station, const struct needs *needs,
                            enum priority priority, want_done *done, void *context)
{
    struct want *want = NEW(struct want);

    *want = (struct want){NULL, station, needs_copy(needs), priority, done, .context = context};
    attach(slot, want);
    return want;
}

void scheduler_cancel(struct want *want)
{
    struct job *job = want->job;

    take_off(want);
    free_want(want);
    if (job->wants || job->started) {
        follow_wants(job);
        return;
    }
    dequeue(job);
    job->slot->job = NULL;
    free_job(job);
}

void scheduler_detach(struct want *want)
{
    for (const struct want *other = want->job->wants; other; other = other->next) {
        if (!other->done && needs_include(&other->needs, &want->needs)) {
            scheduler_cancel(want);
            return;
        }
    }
    want->done = NULL;
    want->priority = PRIORITY_BACKGROUND;
    detached_wants++;
    follow_wants(want->job);
}

bool scheduler_has_jobs(void)
{
    return jobs_pending > 0;
}

size_t scheduler_count_detached(void)
{
    return detached_wants;
}

void scheduler_read_stats(Pretune__Stats *stats)
{
    stats->jobs_started = jobs_started;
    stats->jobs_pending = jobs_pending;
    stats->workers_started = process_count_started();
    stats->workers_running = process_count_running();
}

void scheduler_stop(void)
{
    stopping = true;
    process_stop_all();
}
