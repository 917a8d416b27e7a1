#include "daemon/schedule/jobs/job_run.h"

#include <sys/param.h>

#include "daemon/policy/pins_and_bans.h"
#include "daemon/policy/stored_plans.h"
#include "daemon/settings/settings.h"
#include "proto/base/memory.h"
#include "proto/wire/frame.h"
#include "proto/wire/stream.h"

/* A search is extended at its entry's effort, unless a client is blocked meanwhile. */
Pretune__Effort assignment_effort(const struct needs *needs, enum priority priority,
                                  const Pretune__Entry *entry)
{
    if (!entry || entry->effort <= needs->effort || needs->chosen || needs->first_only)
        return needs->effort;
    bool hurries = priority == PRIORITY_BLOCKED && !needs->lists_engines &&
                   entry->generation >= needs->generation;
    return hurries ? EFFORT_QUICK : entry->effort;
}

/* A search of less effort than its entry's would lose what it does not list itself. */
static void list_skipped(struct assignment *assignment, const Pretune__Entry *entry)
{
    struct candidates *skipped = &assignment->skipped;

    for (size_t i = 0; entry->effort > assignment->needs.effort && i < entry->n_candidates; i++)
        if (entry->candidates[i]->outcome == OUTCOME_NO_MEMORY)
            APPEND(skipped->items, skipped->count) =
                must(message_copy(&entry->candidates[i]->base));
}

/* Times that other work has spoilt, or that were taken in the other mode, are no ground to build
 * on. But they do order the engines, and a quick search would lose what an exhaustive one has
 * found. So that search, and one that measures a single choice, goes on in the entry's mode. */
static void begin_history(struct assignment *assignment, bool extends, bool builds_on)
{
    const Pretune__Entry *entry = assignment->slot->entry;
    const struct needs *needs = &assignment->needs;
    struct progress *progress = assignment->progress;
    bool has_times = extends && entry->measured;
    bool has_less_effort = builds_on && entry->effort > needs->effort;
    bool keeps_times = has_times && (has_less_effort || needs_errand(needs));

    assignment->stays_noisy = has_less_effort && entry->noisy;
    assignment->rotating = keeps_times ? entry->rotating : settings.rotating;
    bool retimes =
        has_times && !keeps_times && (entry->noisy || entry->rotating != settings.rotating);
    if (progress->rotating != assignment->rotating)
        candidates_free(&progress->candidates);
    progress->rotating = assignment->rotating;
    history_begin(&assignment->history, &progress->candidates, builds_on ? entry : NULL,
                  &assignment->slot->bans, !extends || retimes);
}

void assignment_begin(struct assignment *assignment)
{
    const Pretune__Entry *entry = assignment->slot->entry;
    struct needs *needs = &assignment->needs;
    bool extends = entry && entry->generation >= needs->generation;

    assignment->started_us = clock_us();
    assignment->revision = extends ? entry->revision + 1 : 0;
    assignment->generation = extends ? entry->generation : needs->generation;
    assignment->created_unix_ms = extends ? entry->created_unix_ms : 0;
    needs->effort = assignment_effort(needs, assignment->priority, entry);
    bool builds_on = entry && !needs->chosen && !needs->first_only;
    assignment->least_effort = builds_on ? entry->effort : needs->effort;
    begin_history(assignment, extends, builds_on);
    if (builds_on)
        list_skipped(assignment, entry);
}

void assignment_free(struct assignment *assignment)
{
    history_free(&assignment->history);
    candidates_free(&assignment->skipped);
    candidates_free(&assignment->hints);
    message_free(assignment->topology);
    message_free(assignment->environment);
    message_free(assignment->entry);
    message_free(assignment->engines);
    *assignment = (struct assignment){0};
}

/* A fault calls for a whole search, which can take its culprit out of the ranking. */
static void list_planned(struct assignment *assignment, Pretune__Job *job)
{
    const Pretune__Entry *entry = assignment->slot->entry;
    const struct needs *needs = &assignment->needs;

    if (needs->graph && !needs_errand(needs) && assignment->history.faults == 0 &&
        coverage_holds(entry, needs)) {
        struct short_list missing = plans_missing(entry, job->constraints, needs->graph);
        for (size_t i = 0; i < missing.count; i++)
            job->planned[job->n_planned++] = entry->candidates[missing.items[i].place];
    }
    assignment->plans_only = job->n_planned > 0;
}

void assignment_send(struct assignment *assignment, struct process *worker)
{
    const struct slot *slot = assignment->slot;
    struct needs *needs = &assignment->needs;
    struct candidates patterns =
        rules_patterns(&slot->bans, slot->problem, assignment->environment);
    Pretune__Candidate *planned[MAX_SHORT_LIST];
    Pretune__Order order = PRETUNE__ORDER__INIT;
    Pretune__Job job = PRETUNE__JOB__INIT;

    job.problem = (char *)slot->problem;
    job.effort = needs->effort;
    job.constraints = &needs->constraints;
    job.workspace_cap_bytes = MAX(job.constraints->workspace_limit_bytes,
                                  lane_default_workspace(&assignment->lane->device));
    job.exact = needs->graph ? (char *)needs->graph : "";
    job.planned = planned;
    job.chosen = (Pretune__Candidate *)needs->chosen;
    job.lists_engines = needs->lists_engines;
    job.first_only = needs->first_only;
    job.n_excluded = patterns.count;
    job.excluded = patterns.items;
    job.n_hints = assignment->hints.count;
    job.hints = assignment->hints.items;
    job.topology = assignment->topology;
    job.n_skipped = assignment->skipped.count;
    job.skipped = assignment->skipped.items;
    job.rotating = assignment->rotating;
    job.memory_budget_bytes = settings.gpu_memory_bytes;
    lane_share_cores(assignment->lane, &job);
    list_planned(assignment, &job);
    history_brief(&assignment->history, &job);
    order.body_case = PRETUNE__ORDER__BODY_JOB;
    order.job = &job;
    process_send(worker, &order);
    candidates_free(&patterns);
}

bool assignment_take_result(struct assignment *assignment, const Pretune__Report *report)
{
    const struct slot *slot = assignment->slot;

    if ((report->body_case == PRETUNE__REPORT__BODY_ENGINES) != assignment->needs.lists_engines)
        return false;
    if (assignment->needs.lists_engines) {
        Pretune__Engines engines = *report->engines;
        engines.problem = (char *)slot->problem;
        engines.environment = assignment->environment;
        assignment->engines = must(message_copy(&engines.base));
        return true;
    }
    Pretune__Entry entry = *report->result;
    entry.type = (char *)slot->type->name;
    entry.problem = (char *)slot->problem;
    entry.environment = assignment->environment;
    entry.tuning_ms = (clock_us() - assignment->started_us) / 1e3;
    entry.effort = MAX(entry.effort, assignment->least_effort);
    entry.noisy |= assignment->stays_noisy;
    entry.rotating = entry.measured && assignment->rotating;
    entry.revision = assignment->revision;
    entry.generation = assignment->generation;
    entry.created_unix_ms = entry.revision ? assignment->created_unix_ms : rows_unix_ms();
    assignment->entry = must(message_copy(&entry.base));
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

Pretune__Entry *assignment_merge(const struct assignment *assignment)
{
    const Pretune__Entry *before = assignment->slot->entry;
    const Pretune__Entry *result = assignment->entry;
    Pretune__Phases phases = PRETUNE__PHASES__INIT;
    Pretune__StockCost stock = PRETUNE__STOCK_COST__INIT;

    if (assignment->plans_only && !before)
        return NULL;
    Pretune__Entry entry = assignment->plans_only ? *before : *result;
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
    rules_pin(merged, rules_pinned(before));
    plans_adopt(merged, result);
    if (before)
        plans_adopt(merged, before);
    return merged;
}
