/* Keeps the daemon told of a search, so that another worker can resume it. */
#include <errno.h>

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/search/search_state.h"
#include "proto/wire/message.h"

void progress_step(const struct search *search, const struct trial *trial, uint64_t allowance_ms)
{
    Pretune__Step step = PRETUNE__STEP__INIT;

    step.candidate = trial ? trial_to_message(trial, &search->problem.graph) : NULL;
    step.allowance_ms = allowance_ms;
    step.compiling = build_count_started(search) > 0;
    step.prescreening = trial && trial == search->prescreened;
    daemon_link_report_step(&step);
    message_free(step.candidate);
    errno = 0; /* a crash in this step is judged by it */
}

void progress_settle(struct search *search, struct trial *trial, Pretune__Outcome outcome,
                     const char *reason)
{
    trial_settle(trial, outcome, reason);

    Pretune__Candidate *candidate = trial_to_message(trial, &search->problem.graph);
    daemon_link_report_settled(candidate);
    message_free(candidate);
}
