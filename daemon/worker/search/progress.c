#include "daemon/worker/search/progress.h"

#include <errno.h>

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/base/resources.h"
#include "proto/wire/message.h"

void progress_step(const struct search *search, const struct trial *trial, uint64_t allowance_ms)
{
    Pretune__Step step = PRETUNE__STEP__INIT;

    step.candidate = trial ? trial_to_message(trial, &search->problem.graph) : NULL;
    step.allowance_ms = allowance_ms;
    step.compiling = search->builds_started > 0;
    step.prescreening = trial && trial == search->prescreened;
    DAEMON_LINK_REPORT(STEP, step, &step);
    message_free(step.candidate);
    errno = 0; /* the crash handler of resources.c looks for ENOMEM from this step */
}

void progress_slow_step(const struct search *search, enum phase phase, const struct trial *trial)
{
    phases_enter(phase);
    progress_step(search, trial, WORKER_SLOW_STEP_MS);
}

bool progress_check_run(enum run_result result, const struct error *error)
{
    if (result == RUN_FAULTED)
        daemon_link_report_error(error);
    return result == RAN;
}

void progress_settle(struct search *search, struct trial *trial, Pretune__Outcome outcome,
                     const char *reason)
{
    trial_settle(trial, outcome, reason);

    Pretune__Candidate *candidate = trial_to_message(trial, &search->problem.graph);
    DAEMON_LINK_REPORT(SETTLED, settled, candidate);
    message_free(candidate);
}

bool progress_failure_is_temporary(struct search *search, const struct trial *trial,
                                   const struct error *error)
{
    struct error shortage;

    if (search->shortage.status == STATUS_OK && error->status == STATUS_FAILED &&
        !resources_check(search->worker->gpu, trial_is_compiled(trial), &shortage))
        search->shortage = shortage;
    return error->status == STATUS_SHORTAGE || search->shortage.status != STATUS_OK;
}

/* Settles a trial whose failure may be temporary, and does not tell the daemon. An entry records a
 * suggestion that had no memory, so that a later search tries it. It cannot record that of a pin,
 * or of a guess that was fast enough to rank, so those fail the job. */
static void settle_after_shortage(struct search *search, struct trial *trial,
                                  const struct error *error)
{
    bool is_ranked = trial->outcome == OUTCOME_RANKED;

    if (is_ranked && !trial->unconfirmed) {
        /* The trial has passed every check. It keeps its time, and only misses this timing. */
        pretune_op_destroy(trial->op);
        trial->op = NULL;
        return;
    }
    if (search->shortage.status == STATUS_OK &&
        (trial->pinned || (is_ranked && trial->library_rank == 0)))
        search->shortage = *error;
    search->skipped_guess |= trial->library_rank == 0;
    trial_settle(trial, OUTCOME_NO_MEMORY, error->message);
}

void progress_settle_failure(struct search *search, struct trial *trial, const struct error *error)
{
    if (progress_failure_is_temporary(search, trial, error)) {
        settle_after_shortage(search, trial, error);
        return;
    }
    if (error->status == STATUS_FAILED && trial->library_rank > 0) {
        search->failure = *error;
        search->failed = trial;
    }
    progress_settle(search, trial, OUTCOME_REJECTED, error->message);
}
