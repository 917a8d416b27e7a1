#include "daemon/schedule/jobs/job_run.h"

#include <sys/param.h>

#include "daemon/policy/family_versions.h"
#include "daemon/policy/hit_check.h"
#include "daemon/policy/pins_and_bans.h"
#include "daemon/policy/stored_plans.h"
#include "daemon/settings/settings.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/families/family_table.h"
#include "proto/wire/message.h"

/* A search is extended at its entry's effort, unless a client is blocked meanwhile and a quick
 * search will do for it. */
Pretune__Effort job_run_effort(const struct requirements *requirements, enum priority priority,
                               const Pretune__Entry *entry)
{
    if (!entry || entry->effort <= requirements->effort || requirements->chosen ||
        requirements->first_only)
        return requirements->effort;
    bool hurries = priority == PRIORITY_BLOCKED && !requirements->lists_engines &&
                   !requirements->clean && entry->generation >= requirements->generation;
    return hurries ? EFFORT_QUICK : entry->effort;
}

/* Lists the entry's candidates that the search must try even if it would not come upon them itself.
 * A search of less effort than the entry's would otherwise lose those that had no memory. Any
 * search would lose the knobs that were found with another version of their family. */
static void list_retried(struct job_run *run, const Pretune__Entry *entry)
{
    struct candidates *retried = &run->retried;

    for (size_t i = 0; i < entry->n_candidates; i++) {
        const Pretune__Candidate *candidate = entry->candidates[i];
        if ((candidate->outcome == OUTCOME_NO_MEMORY && entry->effort > run->requirements.effort) ||
            (candidate->standing && entry->measured && family_versions_differ(candidate)))
            APPEND(retried->items, retried->count) = must(message_copy(&candidate->base));
    }
}

/* Decides which of the entry's times are reused. Times that are noisy, or were taken in the other
 * `rotating` mode, are normally taken again. But they do order the engines, and a quick search
 * would lose what an exhaustive one has found. So a one-off job, and a search of less effort than
 * the entry's, keep the times and go on in the entry's mode. */
static void begin_history(struct job_run *run, bool extends, bool builds_on)
{
    const Pretune__Entry *entry = run->slot->entry;
    const struct requirements *requirements = &run->requirements;
    struct saved_progress *progress = run->progress;
    bool has_times = extends && entry->measured;
    bool has_less_effort = builds_on && entry->effort > requirements->effort;
    bool keeps_times = has_times && (has_less_effort || requirements_are_one_off(requirements));

    run->stays_noisy = has_less_effort && entry->noisy;
    run->rotating = keeps_times ? entry->rotating : settings.rotating;
    bool retimes =
        has_times && !keeps_times && (entry->noisy || entry->rotating != settings.rotating);
    if (progress->rotating != run->rotating)
        candidates_free(&progress->candidates);
    progress->rotating = run->rotating;
    job_history_begin(&run->history, &progress->candidates, builds_on ? entry : NULL,
                      &run->slot->bans, !extends || retimes);
}

void job_run_begin(struct job_run *run)
{
    const Pretune__Entry *entry = run->slot->entry;
    struct requirements *requirements = &run->requirements;
    bool extends = entry && entry->generation >= requirements->generation;

    run->started_us = clock_us();
    run->revision = extends ? entry->revision + 1 : 0;
    run->generation = extends ? entry->generation : requirements->generation;
    run->created_unix_ms = extends ? entry->created_unix_ms : 0;
    requirements->effort = job_run_effort(requirements, run->priority, entry);
    bool builds_on = entry && !requirements->chosen && !requirements->first_only;
    run->least_effort = builds_on ? entry->effort : requirements->effort;
    begin_history(run, extends, builds_on);
    if (builds_on)
        list_retried(run, entry);
}

void job_run_free(struct job_run *run)
{
    job_history_free(&run->history);
    candidates_free(&run->retried);
    candidates_free(&run->hints);
    message_free(run->topology);
    for (size_t i = 0; i < run->inner_count; i++)
        message_free(run->inner_entries[i]);
    free(run->inner_entries);
    message_free(run->environment);
    message_free(run->entry);
    message_free(run->engines);
    *run = (struct job_run){0};
}

/* If the entry lacks only plans, lists the candidates to build them for. After a fault the job
 * becomes a whole search, which can take the culprit out of the ranking. */
static void list_planned(struct job_run *run, Pretune__Job *job)
{
    const Pretune__Entry *entry = run->slot->entry;
    const struct requirements *requirements = &run->requirements;

    if (requirements->graph && !requirements_are_one_off(requirements) &&
        run->history.faults == 0 && hit_check_holds(entry, requirements)) {
        struct short_list missing =
            stored_plans_missing(entry, job->constraints, requirements->graph);
        for (size_t i = 0; i < missing.count; i++)
            job->planned[job->n_planned++] = entry->candidates[missing.items[i].place];
    }
    run->plans_only = job->n_planned > 0;
}

void job_run_send(struct job_run *run, struct process *worker)
{
    const struct slot *slot = run->slot;
    struct requirements *requirements = &run->requirements;
    struct candidates patterns =
        pins_and_bans_patterns(&slot->bans, slot->problem, run->environment);
    Pretune__Candidate *planned[MAX_SHORT_LIST];
    Pretune__Order order = PRETUNE__ORDER__INIT;
    Pretune__Job job = PRETUNE__JOB__INIT;

    job.problem = (char *)slot->problem;
    job.effort = requirements->effort;
    job.constraints = &requirements->constraints;
    job.workspace_cap_bytes = MAX(job.constraints->workspace_limit_bytes,
                                  gpu_queue_default_workspace(&run->gpu_queue->device));
    job.exact = requirements->graph ? (char *)requirements->graph : "";
    job.planned = planned;
    job.chosen = (Pretune__Candidate *)requirements->chosen;
    job.lists_engines = requirements->lists_engines;
    job.first_only = requirements->first_only;
    job.n_excluded = patterns.count;
    job.excluded = patterns.items;
    job.n_hints = run->hints.count;
    job.hints = run->hints.items;
    job.topology = run->topology;
    job.n_inner_entries = run->inner_count;
    job.inner_entries = run->inner_entries;
    job.n_retried = run->retried.count;
    job.retried = run->retried.items;
    job.n_settled = run->history.settled.count;
    job.settled = run->history.settled.items;
    job.n_distrusted = run->history.distrusted.count;
    job.distrusted = run->history.distrusted.items;
    job.careful = run->history.unexplained_faults > 0;
    job.faults = (uint32_t)run->history.faults;
    job.rotating = run->rotating;
    job.memory_budget_bytes = settings.gpu_memory_bytes;
    gpu_queue_share_cores(run->gpu_queue, &job);
    list_planned(run, &job);
    order.body_case = PRETUNE__ORDER__BODY_JOB;
    order.job = &job;
    process_send(worker, &order);
    candidates_free(&patterns);
}

bool job_run_take_result(struct job_run *run, const Pretune__Report *report)
{
    const struct slot *slot = run->slot;

    if ((report->body_case == PRETUNE__REPORT__BODY_ENGINES) != run->requirements.lists_engines)
        return false;
    if (run->requirements.lists_engines) {
        Pretune__Engines engines = *report->engines;
        engines.problem = (char *)slot->problem;
        engines.environment = run->environment;
        run->engines = must(message_copy(&engines.base));
        return true;
    }
    Pretune__Entry entry = *report->result;
    entry.type = (char *)slot->type->name;
    entry.problem = (char *)slot->problem;
    entry.environment = run->environment;
    entry.tuning_ms = (clock_us() - run->started_us) / 1e3;
    entry.effort = MAX(entry.effort, run->least_effort);
    entry.noisy |= run->stays_noisy;
    entry.rotating = entry.measured && run->rotating;
    entry.revision = run->revision;
    entry.generation = run->generation;
    entry.created_unix_ms = entry.revision ? run->created_unix_ms : clock_unix_ms();
    run->entry = must(message_copy(&entry.base));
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

/* The first cost that was seen counts, since the compiler's own cache has made every later build
 * cheaper. */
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

Pretune__Entry *job_run_merge(const struct job_run *run)
{
    const Pretune__Entry *before = run->slot->entry;
    const Pretune__Entry *result = run->entry;
    Pretune__Phases phases = PRETUNE__PHASES__INIT;
    Pretune__StockCost stock = PRETUNE__STOCK_COST__INIT;

    if (run->plans_only && !before)
        return NULL;
    Pretune__Entry entry = run->plans_only ? *before : *result;
    add_phases(&phases, before);
    add_phases(&phases, result);
    entry.phases = &phases;
    fill_stock_cost(&stock, before);
    fill_stock_cost(&stock, result);
    entry.stock = stock.heuristics_ms > 0 || stock.search_ms > 0 ? &stock : NULL;
    entry.tuning_ms = result->tuning_ms + (before ? before->tuning_ms : 0);
    entry.pinned_unix_ms = before ? before->pinned_unix_ms : 0;
    entry.n_plans = 0;

    Pretune__Entry *merged = must(message_copy(&entry.base));
    /* A search of less effort than the entry claims has not covered what the entry lacked. */
    if (!run->plans_only)
        family_versions_record(merged, run->requirements.effort < run->least_effort ? before : NULL,
                               run->lacks_inner_entry ? &rewrite_family : NULL);
    pins_and_bans_pin(merged, pins_and_bans_pinned(before));
    stored_plans_adopt(merged, result);
    if (before)
        stored_plans_adopt(merged, before);
    return merged;
}
