#include "daemon/worker/search/search.h"

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/search/build.h"
#include "daemon/worker/search/gpu_lock.h"
#include "daemon/worker/search/kernel_reuse.h"
#include "daemon/worker/search/knob_search.h"
#include "daemon/worker/search/listings.h"
#include "daemon/worker/search/plans.h"
#include "daemon/worker/search/progress.h"
#include "daemon/worker/search/result.h"
#include "daemon/worker/search/retime.h"
#include "daemon/worker/search/suggestions.h"
#include "daemon/worker/search/verify_trial.h"
#include "proto/types/attention.h"
#include "proto/wire/message.h"

static bool start_measuring(struct search *search, struct error *error)
{
    search->measuring = search->job->effort != EFFORT_HEURISTIC && search->trials.count > 0;
    return !search->measuring || verify_trial_set_up(search, error);
}

/* A broken installation may be why nothing could be built. The job then fails, so that the problem
 * is not stored as unsupported. An extra family's answer does not make up for the library's. */
static bool has_failed(const struct search *search)
{
    const struct trial *failed = search->failed;

    if (failed && trial_allowed(failed, search->job->constraints))
        return !search_leader_for(search, failed);
    return failed && !search_leader(search);
}

static Pretune__Entry *tune(struct search *search, struct error *error)
{
    if (!listings_fill(search, error))
        return NULL;
    kernel_reuse_adopt(search);
    if (!start_measuring(search, error))
        return NULL;
    if (search->job->effort == EFFORT_EXHAUSTIVE && search->measuring)
        knob_search_run(search);
    else
        suggestions_try(search, search->job->effort);
    build_stop(search);
    if (search->measuring)
        retime_contenders(search);
    if (has_failed(search)) {
        *error = search->failure;
        return NULL;
    }
    return result_of_search(search);
}

/* Runs a job that only builds the plans of known candidates. */
static Pretune__Entry *make_plans(struct search *search, struct error *error)
{
    for (size_t i = 0; i < search->job->n_planned; i++)
        listings_adopt(search, search->job->planned[i]);
    if (!start_measuring(search, error))
        return NULL;
    Pretune__Entry *entry = result_of_trials(search, &search->trials);
    plans_add_all(search, &search->trials, entry);
    return entry;
}

static struct trial *find_chosen(struct search *search, struct error *error)
{
    const Pretune__Candidate *chosen = search->job->chosen;
    struct listing *listing = listings_find(search, chosen->family);
    struct trial *trial = NULL;
    struct choice choice;

    error_set(error, STATUS_UNSUPPORTED, "its library does not take this problem");
    if (listing && choice_from_message(chosen, &choice))
        trial = listings_propose(search, listing, choice, error);
    if (!trial && error->status == STATUS_UNSUPPORTED)
        error_set(error, STATUS_INVALID, "%s does not take these knobs together: %s", chosen->algo,
                  error->message);
    return trial;
}

/* Runs a job that tries only the candidate that a user has chosen. */
static Pretune__Entry *try_chosen(struct search *search, struct error *error)
{
    struct trial *trial = find_chosen(search, error);

    listings_adopt_history(search);
    if (!trial || !start_measuring(search, error))
        return NULL;
    if (trial->outcome == OUTCOME_DEFERRED)
        suggestions_try_one(search, trial);
    if (search->measuring)
        retime_contenders(search);

    struct trials only = {&trial, 1};
    Pretune__Entry *entry = result_of_trials(search, &only);
    if (trial->outcome == OUTCOME_RANKED && plans_are_stored_for(trial))
        plans_add_all(search, &only, entry);
    return entry;
}

static bool read_problem(struct search *search, struct error *error)
{
    const Pretune__Job *job = search->job;
    const struct graph *graph = &search->problem.graph;

    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    if (!problem_parse(job->problem, &search->problem, error))
        return false;
    /* No program uses a captured graph's canonical form, and all of attention's engines compile. So
     * for these, compiling another graph than the job's exact one would be wasted. */
    search->exact = graph->captured || attention_is(graph) ? job->exact : "";
    search->line = *search->exact ? search->exact : job->problem;
    if (*search->exact && !problem_parse(search->exact, &search->problem, error))
        return false;
    search->problem.graph = search->problem.exact;
    return listings_open(search, error);
}

static void clean_up(struct search *search)
{
    gpu_lock_give_back(search);
    build_stop(search);
    progress_slow_step(search, PHASE_BUILDING, NULL);
    trials_free_all(&search->trials);
    listings_close(search);
    phases_enter(PHASE_VERIFYING);
    verifier_close(&search->verifier);
    test_buffers_close(&search->buffers);
}

void search_run(struct worker *worker, const Pretune__Job *job)
{
    struct search search = {.worker = worker, .job = job, .building = &search.problem.graph};
    Pretune__Engines *engines = NULL;
    Pretune__Entry *entry = NULL;
    struct error error;

    phases_restart();
    bool ok = read_problem(&search, &error);
    if (ok && job->lists_engines)
        engines = listings_fill(&search, &error) ? result_of_engines(&search) : NULL;
    else if (ok)
        entry = (job->chosen ? try_chosen : job->n_planned ? make_plans : tune)(&search, &error);
    clean_up(&search);

    if (search.shortage.status != STATUS_OK) {
        daemon_link_report_failure(&search.shortage);
    } else if (entry) {
        entry->phases = phases_to_message();
        DAEMON_LINK_REPORT(RESULT, result, entry);
    } else if (engines) {
        DAEMON_LINK_REPORT(ENGINES, engines, engines);
    } else {
        daemon_link_report_failure(&error);
    }
    message_free(entry);
    message_free(engines);
}
