/* Trying what the libraries list, in their order, while the later ones compile. */
#include <stdlib.h>

#include "daemon/worker/search/search_state.h"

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
        run_trial(search, trial);
    else
        progress_settle(search, trial, OUTCOME_RANKED, "");
    gpu_lock_yield(search);
}

static bool is_still_worth_trying(const struct search *search, const struct trial *trial,
                                  Pretune__Effort effort)
{
    return has_time(search, effort) &&
           (effort == EFFORT_EXHAUSTIVE || !select_is_outrun(&search->trials, trial));
}

/* Frees the subset. False if it was empty. */
static bool try_all(struct search *search, struct trials picked, Pretune__Effort effort)
{
    for (size_t i = 0; i < picked.count; i++)
        build_start(search, picked.items[i]);
    for (size_t i = 0; i < picked.count; i++)
        if (i == 0 || is_still_worth_trying(search, picked.items[i], effort))
            suggestions_try_one(search, picked.items[i]);
    free(picked.items);
    return picked.count > 0;
}

/* What is compiling is left for the walk to collect. */
static struct trials pick(struct search *search, Pretune__Effort effort)
{
    struct trials picked = select_for_effort(&search->trials, effort);
    size_t kept = 0;

    for (size_t i = 0; i < picked.count; i++)
        if (effort != EFFORT_EXHAUSTIVE || !picked.items[i]->build)
            picked.items[kept++] = picked.items[i];
    picked.count = kept;
    return picked;
}

void suggestions_try(struct search *search, Pretune__Effort effort)
{
    const Pretune__Constraints *constraints = search->job->constraints;

    for (size_t i = 0; i < search->trials.count; i++)
        if (search->trials.items[i]->outcome == OUTCOME_DEFERRED)
            check_workspace(search, search->trials.items[i]);
    while (has_time(search, effort) && try_all(search, pick(search, effort), effort))
        continue;
    do
        run_trial_confirm(search);
    while (try_all(search, select_for_request(&search->trials, constraints), effort));
}
