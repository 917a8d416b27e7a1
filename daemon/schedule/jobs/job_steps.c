/* A job among the other nodes of a tier: one tunes, and the rest wait for its result. With no tier,
 * each step leads straight to the next. */
#include "daemon/base/channel.h"
#include "daemon/schedule/jobs/job.h"
#include "daemon/settings/settings.h"

/* A problem that fails wherever it is tuned is not to go through a whole fleet in single file. */
#define MAX_LEASES_AWAITED 3

static void on_synced(struct sync_waiter *waiter, enum sync_outcome outcome)
{
    (void)outcome;
    scheduler_conclude(CONTAINER_OF(waiter, struct job, tier_waiter), NULL);
}

static void on_lease_free(struct lease_watch *watch)
{
    struct job *job = CONTAINER_OF(watch, struct job, lease_watch);

    job->tier_waiter = (struct sync_waiter){.done = on_synced};
    if (!sync_fetch(job->slot, &job->tier_waiter))
        scheduler_conclude(job, NULL);
}

void job_lease_release(struct job *job)
{
    lease_end(job->lease);
    job->lease = NULL;
}

static void on_claimed(struct sync_waiter *waiter, enum sync_outcome outcome)
{
    struct job *job = CONTAINER_OF(waiter, struct job, tier_waiter);
    struct slot *slot = job->slot;
    bool is_one_off = requirements_are_one_off(&job->requirements);

    if (!is_one_off && hit_check_is_complete(slot->entry, &job->requirements)) {
        dispatch_leave(job);
        scheduler_conclude(job, NULL);
    } else if (outcome == SYNC_TAKEN && slot->leases_awaited < MAX_LEASES_AWAITED) {
        slot->leases_awaited++;
        job_lease_release(job);
        dispatch_leave(job);
        job->lease_watch.on_free = on_lease_free;
        lease_await(slot, &job->lease_watch);
    } else {
        dispatch_run(job);
    }
}

/* Only now, so that a node holds no lease for what is still in its queue. Building plans needs
 * none. */
void job_lease_claim(struct job *job)
{
    job->tier_waiter =
        (struct sync_waiter){on_claimed, .waited_ms = job->requirements.tier_waited_ms};
    if (settings.tier.address && !requirements_are_one_off(&job->requirements) &&
        !hit_check_holds(job->slot->entry, &job->requirements))
        job->lease = lease_begin(job->slot);
    if (!job->lease || !sync_claim(job->slot, job->lease, &job->requirements, &job->tier_waiter))
        on_claimed(&job->tier_waiter, SYNC_FAILED);
}

/* The answer waits for it, since the tier may have a result that wins. */
void job_lease_publish(void *context, const struct error *error)
{
    struct job *job = context;
    struct lease *lease = job->lease;

    job->tier_waiter.done = on_synced;
    if (lease && !error) {
        job->lease = NULL;
        if (sync_publish(job->slot, lease, &job->tier_waiter))
            return;
    }
    scheduler_conclude(job, error);
}
