#include "daemon/worker/search.h"

#include <sys/param.h>

#include "daemon/worker_link.h"
#include "proto/captured.h"
#include "proto/memory.h"
#include "proto/stream.h"

/* GPU time after which candidates are tried only if the request has no answer yet. */
#define QUICK_BUDGET_US 2e6
#define EXHAUSTIVE_BUDGET_US 60e6

#define KNOB_SEARCH_MS 2000
#define KNOB_SEARCH_BATCH 16
#define KNOB_SEARCH_MARGIN 1.3 /* neighbours of candidates this close to the leader are tried */

static struct listing listing_for(struct search *search, const struct family *family)
{
    return (struct listing){
        .gpu = search->worker->gpu,
        .graph = &search->problem.graph,
        .exhaustive = search->job->effort == EFFORT_EXHAUSTIVE,
        .workspace_cap_bytes = search->job->workspace_cap_bytes,
        .family = family,
        .trials = &search->trials,
    };
}

static bool list_family(struct search *search, const struct family *family, struct error *error)
{
    struct listing listing = listing_for(search, family);
    struct error *refusal = &search->refusal;

    if (family->needs_gpu && search->worker->gpu->profile)
        error_set(error, STATUS_UNSUPPORTED, "a device profile is not enough; it needs a GPU");
    else if (family->list(&listing, error))
        return true;
    if (error->status != STATUS_UNSUPPORTED)
        return false;
    error_set(refusal, STATUS_UNSUPPORTED, "%s%s%s: %s", refusal->message,
              *refusal->message ? "; " : "", family->backend->family, error->message);
    return true;
}

static bool list_candidates(struct search *search, struct error *error)
{
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    for (const struct family *const *family = search->worker->families; *family; family++)
        if (((*family)->classes & search->problem.type->class) &&
            !list_family(search, *family, error))
            return false;
    return true;
}

/* The trial for a candidate that the daemon knows, or NULL if no family here has it. */
static struct trial *adopt(struct search *search, const Pretune__Candidate *candidate)
{
    struct choice choice;

    for (const struct family *const *family = search->worker->families; *family; family++) {
        if (!((*family)->classes & search->problem.type->class) ||
            strcmp((*family)->backend->family, candidate->family) != 0 ||
            !choice_from_message(candidate, &choice))
            continue;
        struct trial *trial = trials_find(&search->trials, *family, &choice);
        if (!trial)
            return trial_new(&search->trials, *family, &choice);
        trial->choice = choice;
        return trial;
    }
    return NULL;
}

static void adopt_history(struct search *search)
{
    const Pretune__Job *job = search->job;

    for (size_t i = 0; i < job->n_distrusted; i++) {
        struct trial *trial = adopt(search, job->distrusted[i]);
        if (trial)
            trial->distrusted = true;
    }
    for (size_t i = 0; i < job->n_settled; i++) {
        const Pretune__Candidate *known = job->settled[i];
        struct trial *trial = adopt(search, known);
        if (!trial)
            continue;
        trial->time_us = known->time_us;
        trial->spread = known->spread;
        trial->error = known->error;
        trial_settle(trial, known->outcome, known->reason);
    }
}

static bool check_workspace(const struct search *search, struct trial *trial)
{
    if (trial->choice.workspace_bytes <= search->job->workspace_cap_bytes)
        return true;
    trial_settle(trial, OUTCOME_NO_MEMORY, "its workspace is over the limit of the search");
    return false;
}

static bool has_time(const struct search *search)
{
    return search->gpu_time_us <
           (search->job->effort == EFFORT_EXHAUSTIVE ? EXHAUSTIVE_BUDGET_US : QUICK_BUDGET_US);
}

static bool is_still_worth_trying(const struct search *search, const struct trial *trial)
{
    return has_time(search) &&
           (search->job->effort == EFFORT_EXHAUSTIVE || !select_is_outrun(&search->trials, trial));
}

/* Builds and tries the picked trials, and frees the subset. False if there were none. */
static bool try_trials(struct search *search, struct trials picked)
{
    if (picked.count > 0)
        build_trials(search, &picked);
    for (size_t i = 0; i < picked.count; i++) {
        struct trial *trial = picked.items[i];
        if (!trial->op || !check_workspace(search, trial))
            continue;
        if (!search->measuring)
            progress_settle(search, trial, OUTCOME_RANKED, "");
        else if (i == 0 || is_still_worth_trying(search, trial))
            measure_trial(search, trial);
    }
    free(picked.items);
    return picked.count > 0;
}

static void try_suggestions(struct search *search)
{
    const Pretune__Job *job = search->job;

    for (size_t i = 0; i < search->trials.count; i++)
        if (search->trials.items[i]->outcome == OUTCOME_DEFERRED)
            check_workspace(search, search->trials.items[i]);
    while (has_time(search) &&
           try_trials(search, select_for_effort(&search->trials, job->effort, job->hurried)))
        continue;
    while (try_trials(search, select_for_request(&search->trials, job->constraints)))
        continue;
}

/* The fastest ranked trial whose neighbours are worth listing and have not been. */
static struct trial *next_to_expand(const struct search *search)
{
    const struct trial *best = select_fastest(&search->trials, search->job->constraints);
    struct trial *next = NULL;

    for (size_t i = 0; best && i < search->trials.count; i++) {
        struct trial *trial = search->trials.items[i];
        if (trial->outcome == OUTCOME_RANKED && trial->family->neighbours && !trial->expanded &&
            trial->time_us <= best->time_us * KNOB_SEARCH_MARGIN &&
            (!next || trial->time_us < next->time_us))
            next = trial;
    }
    return next;
}

static void try_neighbours(struct search *search, struct trial *centre, int64_t deadline_ms)
{
    struct listing listing = listing_for(search, centre->family);
    size_t next = search->trials.count;

    centre->expanded = true;
    listing.from_knob_search = true;
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    centre->family->neighbours(&listing, &centre->choice);
    while (next < search->trials.count && clock_ms() < deadline_ms) {
        struct trials picked = {0};
        for (; next < search->trials.count && picked.count < KNOB_SEARCH_BATCH; next++)
            trials_add(&picked, search->trials.items[next]);
        try_trials(search, picked);
    }
}

/* A best-first walk from the leaders, one knob at a time. */
static void search_knobs(struct search *search)
{
    int64_t deadline_ms = clock_ms() + KNOB_SEARCH_MS;

    for (struct trial *centre; clock_ms() < deadline_ms && (centre = next_to_expand(search));)
        try_neighbours(search, centre, deadline_ms);
}

static bool set_up_rig(struct search *search, struct error *error)
{
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    return rig_open(&search->rig, &search->worker->bench, &search->problem.graph, error) &&
           verifier_open(&search->verifier, &search->rig, error);
}

static bool explore(struct search *search, struct error *error)
{
    if (!list_candidates(search, error))
        return false;
    adopt_history(search);
    search->measuring = search->job->effort != EFFORT_HEURISTIC && search->trials.count > 0;
    if (search->measuring && !set_up_rig(search, error))
        return false;
    try_suggestions(search);
    if (search->job->effort == EFFORT_EXHAUSTIVE)
        search_knobs(search);
    if (search->measuring)
        measure_finalists(search);

    /* What a broken installation could not build is not to be remembered as unsupported. */
    if (search->setback.status != STATUS_OK &&
        !select_fastest(&search->trials, search->job->constraints)) {
        *error = search->setback;
        return false;
    }
    return true;
}

static Pretune__Entry *make_plans(struct search *search, struct error *error)
{
    for (size_t i = 0; i < search->job->n_planned; i++)
        adopt(search, search->job->planned[i]);
    search->measuring = search->job->effort != EFFORT_HEURISTIC;
    return !search->measuring || set_up_rig(search, error) ? plans_store_all(search) : NULL;
}

static Pretune__Entry *do_job(struct search *search, struct error *error)
{
    const Pretune__Job *job = search->job;

    /* A captured graph's canonical form is no program's own, and would be compiled for nothing. */
    search->exact = captured_in_line(job->problem) ? job->exact : "";
    if (!problem_parse(*search->exact ? search->exact : job->problem, &search->problem, error))
        return NULL;
    if (job->n_planned > 0)
        return make_plans(search, error);
    return explore(search, error) ? result_of(search) : NULL;
}

Pretune__Entry *search_run(struct worker *worker, const Pretune__Job *job, struct error *error)
{
    struct search search = {.worker = worker, .job = job, .building = &search.problem.graph};
    Pretune__Entry *entry = do_job(&search, error);

    progress_step(&search, NULL, WORKER_SLOW_STEP_MS);
    trials_free_all(&search.trials);
    verifier_close(&search.verifier);
    rig_close(&search.rig);
    return entry;
}
