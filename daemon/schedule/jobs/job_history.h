/* A job's history is what its workers have found so far: the candidates that are settled, and
 * the faults. The daemon keeps it, so that after a crash the next worker goes on where the last
 * one died.
 *
 * * A first fault makes a candidate a suspect, which a new worker tries again. A second fault
 * bans it. A guess of the knob search is rejected at its first. The history owns copies of the
 * candidates that it is given, and is used on the loop's thread. */
#pragma once

#include "daemon/policy/candidates.h"

/* All zeros is an empty history. */
struct job_history {
    struct candidates settled;   /* not to be tried again */
    struct candidates inherited; /* those of them that are an earlier search's */
    struct candidates suspects;
    struct candidates distrusted; /* gave a wrong result, or faulted as a guess */
    Pretune__Candidate *current;  /* what the worker is running, or NULL */
    bool compiling;               /* the worker has other threads at work */
    bool prescreening;            /* `current` is a guess, which one fault rejects */
    bool was_shared;              /* a program was on the GPU when the job got the lock */
    int faults;
    int unexplained_faults; /* those with no candidate to blame */
};

/* Settles the candidates in an interrupted job's `progress`, those banned for faults, and those
 * that the search behind `entry` measured. With `afresh` it takes only the pin from the entry.
 * `entry` may be NULL. */
void job_history_begin(struct job_history *history, const struct candidates *progress,
                       const Pretune__Entry *entry, const struct candidates *bans, bool afresh);
void job_history_free(struct job_history *history);

/* Records the candidate that the worker is about to run, or NULL for other work. */
void job_history_step(struct job_history *history, const Pretune__Candidate *candidate);

/* Records a candidate's outcome, and ends the current step. */
void job_history_settle(struct job_history *history, const Pretune__Candidate *candidate);

/* Records a fault in the current step. If that bans a candidate, returns it, with `cause` as its
 * reason; the history owns it. */
Pretune__Candidate *job_history_fault(struct job_history *history, const char *cause,
                                      bool wrong_result);

/* Says whether workers have died so often that the job should fail. */
bool job_history_is_hopeless(const struct job_history *history);

/* Adds to `progress` what a later job need not try again. An earlier search's results are left out,
 * since that job may be one that starts afresh. */
void job_history_add_progress(const struct job_history *history, struct candidates *progress);
