#include "daemon/schedule/jobs/job_steps.h"

#include "daemon/base/channel.h"
#include "daemon/base/log.h"
#include "daemon/cache/changes.h"
#include "daemon/cache/counts.h"
#include "daemon/db/tables/kernel_cache_sql.h"
#include "daemon/db/tables/nearest_sql.h"
#include "daemon/schedule/jobs/inner_problems.h"
#include "daemon/schedule/jobs/job_queue.h"
#include "daemon/schedule/jobs/supervisor.h"
#include "daemon/settings/settings.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* Without a limit, a problem that fails wherever it is tuned would go through a whole fleet, one
 * node after another. */
#define MAX_LEASES_AWAITED 3

static uint64_t jobs_started;

static void claim_lease(struct job *job);
static void on_claimed(struct sync_waiter *waiter, enum sync_outcome outcome);
static void on_lease_free(struct lease_watch *watch);
static void request_hints(struct job *job);
static void read_hints(struct db_task *task, struct db *db);
static void run_in_worker(struct db_task *task, const struct error *error);
static void on_run_done(struct job_run *run, const struct error *error);
static change_maker merge;
static change_done publish;
static void on_synced(struct sync_waiter *waiter, enum sync_outcome outcome);

uint64_t job_steps_count_started(void)
{
    return jobs_started;
}

void job_steps_release_lease(struct job *job)
{
    lease_end(job->lease);
    job->lease = NULL;
}

static void leave_gpu(struct job *job)
{
    gpu_queue_leave(job->run.gpu_queue, &job->resources);
    job_queue_dispatch_soon();
}

void job_steps_start(struct job *job, struct gpu_queue *gpu_queue)
{
    static const struct error locked = {
        STATUS_SHORTAGE, "in exclusive-process mode nothing is tuned in the background; "
                         "it is kept for pretune warm --missed"};
    Pretune__Environment environment =
        inventory_environment(&gpu_queue->device, job->placement.libraries);

    job->started = true;
    /* A program could start at any moment, and would find the GPU locked. */
    if (job->priority == PRIORITY_BACKGROUND && gpu_queue->monitor.exclusive) {
        job->done(job, &locked);
        return;
    }
    gpu_queue_enter(gpu_queue, &job->resources);
    job->run = (struct job_run){job->slot,
                                gpu_queue,
                                job->placement.libraries,
                                job->requirements,
                                job->priority,
                                &job->progress,
                                .done = on_run_done,
                                .environment = must(message_copy(&environment.base))};
    inner_problems_pass_on(job, &job->run);
    claim_lease(job);
}

/* ---- 1. The lease ---- */

/* The lease is claimed only now, so that a node holds none for what is still in its queue. A job
 * that only builds plans needs none. */
static void claim_lease(struct job *job)
{
    job->tier_waiter =
        (struct sync_waiter){on_claimed, .waited_ms = job->requirements.tier_waited_ms};
    if (settings.tier.address && !requirements_are_one_off(&job->requirements) &&
        !hit_check_holds(job->slot->entry, &job->requirements))
        job->lease = lease_begin(job->slot);
    if (!job->lease || !sync_claim(job->slot, job->lease, &job->requirements, &job->tier_waiter))
        on_claimed(&job->tier_waiter, SYNC_FAILED);
}

static void on_claimed(struct sync_waiter *waiter, enum sync_outcome outcome)
{
    struct job *job = CONTAINER_OF(waiter, struct job, tier_waiter);
    struct slot *slot = job->slot;
    bool is_one_off = requirements_are_one_off(&job->requirements);

    if (!is_one_off && hit_check_is_complete(slot->entry, &job->requirements)) {
        leave_gpu(job);
        job->done(job, NULL);
    } else if (outcome == SYNC_TAKEN && slot->leases_awaited < MAX_LEASES_AWAITED) {
        slot->leases_awaited++;
        job_steps_release_lease(job);
        leave_gpu(job);
        job->lease_watch.on_free = on_lease_free;
        lease_await(slot, &job->lease_watch);
    } else if (!job_queue_is_stopped()) {
        request_hints(job);
    }
}

static void on_lease_free(struct lease_watch *watch)
{
    struct job *job = CONTAINER_OF(watch, struct job, lease_watch);

    job->tier_waiter = (struct sync_waiter){.done = on_synced};
    if (!sync_fetch(job->slot, &job->tier_waiter))
        job->done(job, NULL);
}

/* ---- 2. The hints ---- */

static void request_hints(struct job *job)
{
    jobs_started++;
    log_debug("starting %.300s on GPU %s", job->slot->problem, job->run.gpu_queue->device.alias);
    job->hints_task = (struct db_task){read_hints, run_in_worker, .durable = false};
    if (job->resources.exhaustive || job->requirements.dynamic)
        db_tasks_scan(&job->hints_task);
    else
        run_in_worker(&job->hints_task, NULL);
}

static void read_hints(struct db_task *task, struct db *db)
{
    struct job *job = CONTAINER_OF(task, struct job, hints_task);
    struct job_run *run = &job->run;

    if (job->resources.exhaustive)
        run->hints =
            nearest_sql_winners(db, run->environment, job->slot->type->name, job->slot->problem);
    if (job->requirements.dynamic)
        run->topology = kernel_cache_sql_read(db, run->environment, job->slot->problem);
}

/* ---- 3. The run ---- */

/* A search does without its hints if they cannot be read. A program or a client may have come since
 * the job was given its GPU, so the queue checks whether it has to give way already. */
static void run_in_worker(struct db_task *task, const struct error *error)
{
    (void)error;
    supervisor_assign(&CONTAINER_OF(task, struct job, hints_task)->run);
    job_queue_dispatch_soon();
}

static void on_run_done(struct job_run *run, const struct error *error)
{
    struct job *job = CONTAINER_OF(run, struct job, run);
    bool is_search = !requirements_are_one_off(&job->requirements);

    leave_gpu(job);
    if (is_search)
        counts_job(job->slot, error ? (clock_us() - run->started_us) / 1e3 : run->entry->tuning_ms);
    if (is_search && !error)
        changes_store_entry(job->slot, merge, publish, job);
    else
        job->done(job, error);
}

/* ---- 4 and 5. Storing and publishing ---- */

static Pretune__Entry *merge(void *context, const struct slot *slot)
{
    struct job *job = context;
    Pretune__Entry *entry = job_run_merge(&job->run);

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

/* The waiters are answered only after this, since the tier may have a result that wins. */
static void publish(void *context, const struct error *error)
{
    struct job *job = context;
    struct lease *lease = job->lease;

    job->tier_waiter.done = on_synced;
    if (lease && !error) {
        job->lease = NULL;
        if (sync_publish(job->slot, lease, &job->tier_waiter))
            return;
    }
    job->done(job, error);
}

static void on_synced(struct sync_waiter *waiter, enum sync_outcome outcome)
{
    struct job *job = CONTAINER_OF(waiter, struct job, tier_waiter);

    (void)outcome;
    job->done(job, NULL);
}
