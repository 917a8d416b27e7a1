#include "daemon/schedule/jobs/job_run.h"

#include <sys/param.h>

#include "daemon/policy/family_versions.h"
#include "daemon/policy/pins_and_bans.h"
#include "daemon/policy/stored_plans.h"
#include "daemon/settings/settings.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* A search is extended at its entry's effort, unless a client is blocked meanwhile. */
Pretune__Effort job_run_effort(const struct requirements *requirements, enum priority priority,
                               const Pretune__Entry *entry)
{
    if (!entry || entry->effort <= requirements->effort || requirements->chosen ||
        requirements->first_only)
        return requirements->effort;
    bool hurries = priority == PRIORITY_BLOCKED && !requirements->lists_engines &&
                   entry->generation >= requirements->generation;
    return hurries ? EFFORT_QUICK : entry->effort;
}

/* The search need not list these itself. One of less effort than its entry's would lose what had no
 * memory, and any would lose the knobs that were found with another version of their family. */
static void list_retried(struct job_run *job_run, const Pretune__Entry *entry)
{
    struct candidates *retried = &job_run->retried;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *candidate = entry->candidates[i];
        if ((candidate->outcome == OUTCOME_NO_MEMORY &&
             entry->effort > job_run->requirements.effort) ||
            (candidate->standing && family_versions_differ(candidate)))
            APPEND(retried->items, retried->count) = must(message_copy(&candidate->base));
    }
}

/* Times that other work has spoilt, or that were taken in the other mode, are no ground to build
 * on. But they do order the engines, and a quick search would lose what an exhaustive one has
 * found. So that search, and one that measures a single choice, goes on in the entry's mode. */
static void begin_history(struct job_run *job_run, bool extends, bool builds_on)
{
    const Pretune__Entry *entry = job_run->slot->entry;
    const struct requirements *requirements = &job_run->requirements;
    struct saved_progress *progress = job_run->progress;
    bool has_times = extends && entry->measured;
    bool has_less_effort = builds_on && entry->effort > requirements->effort;
    bool keeps_times = has_times && (has_less_effort || requirements_are_one_off(requirements));

    job_run->stays_noisy = has_less_effort && entry->noisy;
    job_run->rotating = keeps_times ? entry->rotating : settings.rotating;
    bool retimes =
        has_times && !keeps_times && (entry->noisy || entry->rotating != settings.rotating);
    if (progress->rotating != job_run->rotating)
        candidates_free(&progress->candidates);
    progress->rotating = job_run->rotating;
    job_history_begin(&job_run->history, &progress->candidates, builds_on ? entry : NULL,
                      &job_run->slot->bans, !extends || retimes);
}

void job_run_begin(struct job_run *job_run)
{
    const Pretune__Entry *entry = job_run->slot->entry;
    struct requirements *requirements = &job_run->requirements;
    bool extends = entry && entry->generation >= requirements->generation;

    job_run->started_us = clock_us();
    job_run->revision = extends ? entry->revision + 1 : 0;
    job_run->generation = extends ? entry->generation : requirements->generation;
    job_run->created_unix_ms = extends ? entry->created_unix_ms : 0;
    requirements->effort = job_run_effort(requirements, job_run->priority, entry);
    bool builds_on = entry && !requirements->chosen && !requirements->first_only;
    job_run->least_effort = builds_on ? entry->effort : requirements->effort;
    begin_history(job_run, extends, builds_on);
    if (builds_on)
        list_retried(job_run, entry);
}

void job_run_free(struct job_run *job_run)
{
    job_history_free(&job_run->history);
    candidates_free(&job_run->retried);
    candidates_free(&job_run->hints);
    message_free(job_run->topology);
    message_free(job_run->environment);
    message_free(job_run->entry);
    message_free(job_run->engines);
    *job_run = (struct job_run){0};
}

/* A fault calls for a whole search, which can take its culprit out of the ranking. */
static void list_planned(struct job_run *job_run, Pretune__Job *job)
{
    const Pretune__Entry *entry = job_run->slot->entry;
    const struct requirements *requirements = &job_run->requirements;

    if (requirements->graph && !requirements_are_one_off(requirements) &&
        job_run->history.faults == 0 && hit_check_holds(entry, requirements)) {
        struct short_list missing =
            stored_plans_missing(entry, job->constraints, requirements->graph);
        for (size_t i = 0; i < missing.count; i++)
            job->planned[job->n_planned++] = entry->candidates[missing.items[i].place];
    }
    job_run->plans_only = job->n_planned > 0;
}

void job_run_send(struct job_run *job_run, struct process *worker)
{
    const struct slot *slot = job_run->slot;
    struct requirements *requirements = &job_run->requirements;
    struct candidates patterns =
        pins_and_bans_patterns(&slot->bans, slot->problem, job_run->environment);
    Pretune__Candidate *planned[MAX_SHORT_LIST];
    Pretune__Order order = PRETUNE__ORDER__INIT;
    Pretune__Job job = PRETUNE__JOB__INIT;

    job.problem = (char *)slot->problem;
    job.effort = requirements->effort;
    job.constraints = &requirements->constraints;
    job.workspace_cap_bytes = MAX(job.constraints->workspace_limit_bytes,
                                  gpu_queue_default_workspace(&job_run->gpu_queue->device));
    job.exact = requirements->graph ? (char *)requirements->graph : "";
    job.planned = planned;
    job.chosen = (Pretune__Candidate *)requirements->chosen;
    job.lists_engines = requirements->lists_engines;
    job.first_only = requirements->first_only;
    job.n_excluded = patterns.count;
    job.excluded = patterns.items;
    job.n_hints = job_run->hints.count;
    job.hints = job_run->hints.items;
    job.topology = job_run->topology;
    job.n_retried = job_run->retried.count;
    job.retried = job_run->retried.items;
    job.rotating = job_run->rotating;
    job.memory_budget_bytes = settings.gpu_memory_bytes;
    gpu_queue_share_cores(job_run->gpu_queue, &job);
    list_planned(job_run, &job);
    job_history_brief(&job_run->history, &job);
    order.body_case = PRETUNE__ORDER__BODY_JOB;
    order.job = &job;
    process_send(worker, &order);
    candidates_free(&patterns);
}

bool job_run_take_result(struct job_run *job_run, const Pretune__Report *report)
{
    const struct slot *slot = job_run->slot;

    if ((report->body_case == PRETUNE__REPORT__BODY_ENGINES) != job_run->requirements.lists_engines)
        return false;
    if (job_run->requirements.lists_engines) {
        Pretune__Engines engines = *report->engines;
        engines.problem = (char *)slot->problem;
        engines.environment = job_run->environment;
        job_run->engines = must(message_copy(&engines.base));
        return true;
    }
    Pretune__Entry entry = *report->result;
    entry.type = (char *)slot->type->name;
    entry.problem = (char *)slot->problem;
    entry.environment = job_run->environment;
    entry.tuning_ms = (clock_us() - job_run->started_us) / 1e3;
    entry.effort = MAX(entry.effort, job_run->least_effort);
    entry.noisy |= job_run->stays_noisy;
    entry.rotating = entry.measured && job_run->rotating;
    entry.revision = job_run->revision;
    entry.generation = job_run->generation;
    entry.created_unix_ms = entry.revision ? job_run->created_unix_ms : clock_unix_ms();
    job_run->entry = must(message_copy(&entry.base));
    return true;
}

static void add_phases(Pretune__Phases *sum, const Pretune__Entry *entry)
{
    const Pretune__Phases *more = entry ? entry->phases : NULL;

    if (!more)
        return;
    sum->graph_ms += more->graph_ms;
    sum->heuristics_ms += more->heuristics_ms;
    sum->building_ms += more->building_ms;
    sum->verifying_ms += more->verifying_ms;
    sum->timing_ms += more->timing_ms;
    sum->waiting_ms += more->waiting_ms;
    sum->candidates_run += more->candidates_run;
}

/* What was seen first counts, since the compiler's own cache has made every later build cheaper. */
static void fill_stock_cost(Pretune__StockCost *cost, const Pretune__Entry *entry)
{
    const Pretune__StockCost *seen = entry ? entry->stock : NULL;

    if (seen && cost->heuristics_ms == 0) {
        cost->heuristics_ms = seen->heuristics_ms;
        cost->building_ms = seen->building_ms;
    }
    if (seen && cost->search_ms == 0)
        cost->search_ms = seen->search_ms;
}

Pretune__Entry *job_run_merge(const struct job_run *job_run)
{
    const Pretune__Entry *before = job_run->slot->entry;
    const Pretune__Entry *result = job_run->entry;
    Pretune__Phases phases = PRETUNE__PHASES__INIT;
    Pretune__StockCost stock = PRETUNE__STOCK_COST__INIT;

    if (job_run->plans_only && !before)
        return NULL;
    Pretune__Entry entry = job_run->plans_only ? *before : *result;
    add_phases(&phases, before);
    add_phases(&phases, result);
    entry.phases = &phases;
    fill_stock_cost(&stock, before);
    fill_stock_cost(&stock, result);
    entry.stock = stock.heuristics_ms > 0 || stock.search_ms > 0 ? &stock : NULL;
    entry.tuning_ms = result->tuning_ms + (before ? before->tuning_ms : 0);
    entry.pinned_unix_ms = before ? before->pinned_unix_ms : 0;
    entry.n_plans = 0;
    entry.n_searched = before ? before->n_searched : 0;
    entry.searched = before ? before->searched : NULL;

    Pretune__Entry *merged = must(message_copy(&entry.base));
    /* A search of less effort than the entry claims has not covered what the entry lacked. */
    if (!job_run->plans_only && job_run->requirements.effort >= job_run->least_effort)
        family_versions_record(merged);
    pins_and_bans_pin(merged, pins_and_bans_pinned(before));
    stored_plans_adopt(merged, result);
    if (before)
        stored_plans_adopt(merged, before);
    return merged;
}
