#include "daemon/worker/search/suggestions.h"

#include <stdlib.h>

#include "daemon/worker/search/build.h"
#include "daemon/worker/search/gpu_lock.h"
#include "daemon/worker/search/progress.h"
#include "daemon/worker/search/verify_trial.h"

/* GPU time after which candidates are tried only if the request has no answer yet. */
#define QUICK_BUDGET_US 2e6
#define EXHAUSTIVE_BUDGET_US 60e6

static bool check_workspace(const struct search *search, struct trial *trial)
{
    if (trial->choice.workspace_bytes <= search->job->workspace_cap_bytes)
        return true;
    trial_settle(trial, OUTCOME_NO_MEMORY, "its workspace is over the limit of the search");
    return false;
}

static bool has_time(const struct search *search, Pretune__Effort effort)
{
    return search->gpu_time_us <
           (effort == EFFORT_EXHAUSTIVE ? EXHAUSTIVE_BUDGET_US : QUICK_BUDGET_US);
}

void suggestions_try_one(struct search *search, struct trial *trial)
{
    if (!build_trial(search, trial) || !check_workspace(search, trial))
        return;
    if (search->measuring)
        verify_trial_and_time(search, trial);
    else
        progress_settle(search, trial, OUTCOME_RANKED, "");
    gpu_lock_yield(search);
}

static bool is_still_worth_trying(const struct search *search, const struct trial *trial,
                                  Pretune__Effort effort)
{
    return has_time(search, effort) &&
           (effort == EFFORT_EXHAUSTIVE || !selection_is_outrun(&search->trials, trial));
}

/* Tries the selected trials, and frees the subset. Returns false if it was empty. */
static bool try_all(struct search *search, struct trials selected, Pretune__Effort effort)
{
    for (size_t i = 0; i < selected.count; i++)
        build_start(search, selected.items[i]);
    for (size_t i = 0; i < selected.count; i++)
        if (i == 0 || is_still_worth_trying(search, selected.items[i], effort))
            suggestions_try_one(search, selected.items[i]);
    free(selected.items);
    return selected.count > 0;
}

/* An exhaustive search skips the trials that are compiling, which knob_search.c collects later. */
static struct trials select_next(struct search *search, Pretune__Effort effort)
{
    struct trials selected = selection_for_effort(&search->trials, effort);
    size_t count = 0;

    for (size_t i = 0; i < selected.count; i++)
        if (effort != EFFORT_EXHAUSTIVE || !selected.items[i]->build)
            selected.items[count++] = selected.items[i];
    selected.count = count;
    return selected;
}

void suggestions_try(struct search *search, Pretune__Effort effort)
{
    const Pretune__Constraints *constraints = search->job->constraints;

    for (size_t i = 0; i < search->trials.count; i++)
        if (search->trials.items[i]->outcome == OUTCOME_DEFERRED)
            check_workspace(search, search->trials.items[i]);
    while (has_time(search, effort) && try_all(search, select_next(search, effort), effort))
        continue;
    do
        verify_trial_confirm(search);
    while (try_all(search, selection_for_request(&search->trials, constraints), effort));
}
