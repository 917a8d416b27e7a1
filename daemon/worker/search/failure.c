/* Tells a candidate's own failure from one that may pass, which must not be stored as a verdict. */
#include "daemon/worker/base/resources.h"
#include "daemon/worker/search/search_state.h"

bool failure_may_pass(struct search *search, const struct trial *trial, const struct error *error)
{
    struct error lack;

    if (search->lack.status == STATUS_OK && error->status == STATUS_FAILED &&
        !resources_check(search->worker->gpu, trial_is_compiled(trial), &lack))
        search->lack = lack;
    return error->status == STATUS_SHORTAGE || search->lack.status != STATUS_OK;
}

/* An entry records a suggestion that had no memory, and a later search tries it. It has no way to
 * do that for a pin, or for a guess that has been good enough to rank. */
static void settle_unjudged(struct search *search, struct trial *trial, const struct error *error)
{
    bool is_ranked = trial->outcome == OUTCOME_RANKED;

    if (is_ranked && !trial->unconfirmed) {
        /* It keeps the time that it has, and is only not timed again. */
        pretune_op_destroy(trial->op);
        trial->op = NULL;
        return;
    }
    if (search->lack.status == STATUS_OK &&
        (trial->pinned || (is_ranked && trial->library_rank == 0)))
        search->lack = *error;
    search->skipped_guess |= trial->library_rank == 0;
    trial_settle(trial, OUTCOME_NO_MEMORY, error->message);
}

void failure_settle(struct search *search, struct trial *trial, const struct error *error)
{
    if (failure_may_pass(search, trial, error)) {
        settle_unjudged(search, trial, error);
        return;
    }
    if (error->status == STATUS_FAILED && trial->library_rank > 0)
        search->failure = *error;
    progress_settle(search, trial, OUTCOME_REJECTED, error->message);
}
