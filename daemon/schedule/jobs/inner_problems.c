#include "daemon/schedule/jobs/inner_problems.h"

#include "daemon/policy/hit_check.h"
#include "daemon/schedule/gpus/inventory.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "proto/base/memory.h"
#include "proto/rewrites/rewrite.h"
#include "proto/wire/message.h"

/* A rewrite that is this much slower than the winner would not win with a better inner candidate,
 * so its inner problem needs no exhaustive search. */
#define FAR_BEHIND 1.15

struct inner_problem {
    struct job *job;
    int kind;
    struct slot *slot;
    struct slot_waiter slot_waiter;
    struct job_waiter *job_waiter;
    bool is_loading;
    bool has_failed;
    Pretune__Effort awaited_effort; /* of the last search that has ended */
};

struct inner_problems {
    void (*on_ready)(struct job *job);
    bool is_waiting;
    size_t count;
    struct inner_problem items[REWRITE_KIND_COUNT];
};

static size_t waiting_jobs;

static void on_loaded(struct slot_waiter *waiter, const struct error *error);
static job_done on_tuned;

static bool lists_rewrites(const struct job *job)
{
    if (job->requirements.lists_engines)
        return !job->placement.home->device.profile_json;
    return job->requirements.effort > EFFORT_HEURISTIC &&
           !requirements_are_one_off(&job->requirements);
}

/* A job that only builds plans searches nothing. */
static bool awaits_inners(const struct job *job)
{
    return lists_rewrites(job) && !job->requirements.skips_rewrites &&
           (job->requirements.lists_engines ||
            !hit_check_holds(job->slot->entry, &job->requirements));
}

static struct inner_problems *hold_slots(struct job *job)
{
    Pretune__Environment environment =
        inventory_environment(&job->placement.home->device, job->placement.libraries);
    struct inner_problems *inners = NEW(struct inner_problems);
    struct problem problem;
    struct problem inner;
    struct rewrite rewrite;
    struct error ignored;

    if (!problem_parse(job->slot->problem, &problem, &ignored) || !supports_rewrites(&problem))
        return inners;
    for (int kind = 0; kind < REWRITE_KIND_COUNT; kind++) {
        if (!rewrite_of(&problem.graph, kind, &rewrite) ||
            !problem_parse(rewrite.inner.text, &inner, &ignored))
            continue;
        struct inner_problem *item = &inners->items[inners->count++];
        *item = (struct inner_problem){job, kind,
                                       index_hold(&environment, inner.type, rewrite.inner.text),
                                       .slot_waiter = {.on_loaded = on_loaded}};
        item->is_loading = !index_load(item->slot, &item->slot_waiter);
    }
    return inners;
}

static bool is_far_behind(const Pretune__Entry *entry, int kind)
{
    for (size_t i = 0; entry && i < entry->n_candidates; i++) {
        const Pretune__Candidate *candidate = entry->candidates[i];
        if (candidate->outcome == OUTCOME_RANKED && candidate->algo_id == kind &&
            strcmp(candidate->family, rewrite_family.name) == 0)
            return candidate->time_us > FAR_BEHIND * entry->candidates[0]->time_us;
    }
    return false;
}

static struct requirements requirements_for(const struct inner_problem *item)
{
    const struct job *job = item->job;
    struct requirements requirements = {
        job_run_effort(&job->requirements, job->priority, job->slot->entry),
        .constraints = PRETUNE__CONSTRAINTS__INIT};

    if (job->requirements.lists_engines || is_far_behind(job->slot->entry, item->kind))
        requirements.effort = EFFORT_QUICK;
    requirements.clean = item->slot->entry && item->slot->entry->outdated;
    requirements.constraints.has_workspace_limit = true;
    requirements.constraints.workspace_limit_bytes =
        gpu_queue_default_workspace(&job->placement.home->device);
    return requirements;
}

/* The new request comes first, so that a job that has started is not left without a waiter. */
static void renew_request(struct inner_problem *item)
{
    struct job_waiter *earlier = item->job_waiter;
    const struct job *job = item->job;

    item->job_waiter = NULL;
    if (awaits_inners(job) && !item->is_loading && !item->has_failed) {
        struct requirements requirements = requirements_for(item);
        if (item->awaited_effort < requirements.effort &&
            !hit_check_holds(item->slot->entry, &requirements))
            item->job_waiter = scheduler_request(item->slot, &job->placement, &requirements,
                                                 job->priority, on_tuned, item);
    }
    if (earlier)
        scheduler_cancel(earlier);
}

static void set_waiting(struct inner_problems *inners, bool is_waiting)
{
    waiting_jobs += (size_t)(is_waiting - inners->is_waiting);
    inners->is_waiting = is_waiting;
}

static bool are_ready(const struct job *job)
{
    for (size_t i = 0; awaits_inners(job) && i < job->inners->count; i++)
        if (job->inners->items[i].is_loading || job->inners->items[i].job_waiter)
            return false;
    return true;
}

bool inner_problems_prepare(struct job *job, void (*on_ready)(struct job *job))
{
    if (!job->inners && !lists_rewrites(job))
        return true;
    if (!job->inners)
        job->inners = hold_slots(job);
    job->inners->on_ready = on_ready;
    for (size_t i = 0; i < job->inners->count; i++)
        renew_request(&job->inners->items[i]);
    set_waiting(job->inners, !are_ready(job));
    return !job->inners->is_waiting;
}

static void go_on_if_ready(struct job *job)
{
    if (!job->inners->is_waiting || !are_ready(job))
        return;
    set_waiting(job->inners, false);
    job->inners->on_ready(job);
}

static void on_loaded(struct slot_waiter *waiter, const struct error *error)
{
    struct inner_problem *item = CONTAINER_OF(waiter, struct inner_problem, slot_waiter);

    item->is_loading = false;
    item->has_failed = error;
    if (item->job->inners->is_waiting)
        renew_request(item);
    go_on_if_ready(item->job);
}

static void on_tuned(void *context, struct one_off_result result, const struct error *error)
{
    struct inner_problem *item = context;

    (void)result;
    item->job_waiter = NULL;
    item->has_failed = error;
    item->awaited_effort = requirements_for(item).effort;
    go_on_if_ready(item->job);
}

void inner_problems_pass_on(const struct job *job, struct job_run *run)
{
    for (size_t i = 0; job->inners && lists_rewrites(job) && i < job->inners->count; i++) {
        const struct inner_problem *item = &job->inners->items[i];
        if (item->is_loading || !item->slot->entry || item->slot->entry->effort < EFFORT_QUICK) {
            run->lacks_inner_entry = true;
            continue;
        }
        Pretune__Entry entry = *item->slot->entry;
        entry.n_plans = 0;
        APPEND(run->inner_entries, run->inner_count) = must(message_copy(&entry.base));
    }
}

void inner_problems_free(struct job *job)
{
    for (size_t i = 0; job->inners && i < job->inners->count; i++) {
        struct inner_problem *item = &job->inners->items[i];
        if (item->job_waiter)
            scheduler_cancel(item->job_waiter);
        index_withdraw(item->slot, &item->slot_waiter);
        index_release(item->slot);
    }
    if (job->inners)
        set_waiting(job->inners, false);
    free(job->inners);
}

size_t inner_problems_count_waiting(void)
{
    return waiting_jobs;
}
