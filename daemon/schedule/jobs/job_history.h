/* What a job has learnt so far, which outlives its workers: settled candidates, and faults.
 *
 * A first fault makes a candidate a suspect, and a second, in a new worker, bans it. */
#pragma once

#include "daemon/policy/candidates.h"
#include "proto/worker.pb-c.h"

/* All zeros is an empty history. It keeps copies of what it is given. */
struct job_history {
    struct candidates settled;
    struct candidates inherited; /* those of them that are an earlier search's */
    struct candidates suspects;
    struct candidates distrusted; /* the suspects that gave a wrong result */
    Pretune__Candidate *current;  /* what the worker is running, or NULL */
    bool compiling;               /* it has other threads at work */
    bool prescreening;            /* what it runs is a guess, which one fault rejects */
    bool was_shared;              /* another program has been on the GPU during a turn */
    int faults;
    int unexplained_faults;
};

/* Starts from an interrupted job's `progress`, the bans, and what an earlier search measured, or
 * with `afresh` only that search's pin. `entry` may be NULL. */
void job_history_begin(struct job_history *history, const struct candidates *progress,
                       const Pretune__Entry *entry, const struct candidates *bans, bool afresh);
void job_history_free(struct job_history *history);

/* `candidate` may be NULL. */
void job_history_step(struct job_history *history, const Pretune__Candidate *candidate);
void job_history_settle(struct job_history *history, const Pretune__Candidate *candidate);

/* Records a fault in the current step. If that bans a candidate, returns it, with `cause` as its
 * reason; the history owns it. */
Pretune__Candidate *job_history_fault(struct job_history *history, const char *cause,
                                      bool wrong_result);

/* Whether workers have died so often that the job should fail. */
bool job_history_is_hopeless(const struct job_history *history);

/* Adds to `progress` what a later job need not try again. An earlier search's results are left out,
 * since that job may be one that starts afresh. */
void job_history_add_progress(const struct job_history *history, struct candidates *progress);

/* Points the job at the history's lists. */
void job_history_brief(const struct job_history *history, Pretune__Job *job);
