/* One tuning job, from its problem to its entry. */
#ifndef WORKER_SEARCH_H
#define WORKER_SEARCH_H

#include "daemon/worker/selection.h"
#include "daemon/worker/verify.h"
#include "proto/worker.pb-c.h"

/* What outlives a job. */
struct worker {
    pretune_gpu *gpu;
    struct bench bench;                   /* unused with a device profile */
    const struct family *const *families; /* ends with NULL */
};

struct search {
    struct worker *worker;
    const Pretune__Job *job;
    struct problem problem;
    const char *exact;            /* which of its graphs that is, as a plan names it */
    const struct graph *building; /* what ops are built for: the problem, or an exact graph of it */
    struct trials trials;
    bool measuring;
    struct rig rig;
    struct verifier verifier;
    double gpu_time_us;   /* spent on first runs and screening */
    struct error refusal; /* why a family listed nothing */
    struct error setback; /* a failure that says nothing about the problem; STATUS_OK if none */
};

/* Reports its progress to the daemon. The caller frees the entry, which lacks its environment. All
 * GPU memory is free again by then. A candidate's fault ends the process. */
Pretune__Entry *search_run(struct worker *worker, const Pretune__Job *job, struct error *error);

/* ---- build.c ---- */

/* Gives each of the trials an op, on several threads, or settles it as rejected. */
void build_trials(struct search *search, const struct trials *trials);

/* The same, but a trial that cannot be built only stays without an op. */
void build_ops(struct search *search, const struct trials *trials);

/* ---- measure.c ---- */

/* Verifies and times a built trial, and settles it. */
void measure_trial(struct search *search, struct trial *trial);

/* Times the contenders again, in interleaved rounds. */
void measure_finalists(struct search *search);

/* Whether another op for a ranked trial, such as one loaded from its plan, is right too. */
bool measure_accepts(struct search *search, struct trial *trial, pretune_op *op);

/* ---- progress.c ---- */

/* Tells the daemon what comes next. `trial` may be NULL. */
void progress_step(const struct search *search, const struct trial *trial, uint64_t allowance_ms);
void progress_settle(struct search *search, struct trial *trial, Pretune__Outcome outcome,
                     const char *reason);
/* Settles a trial that a library would not build or launch. */
void progress_refused(struct search *search, struct trial *trial, const struct error *error);

/* ---- plans.c ---- */

/* Adds the short list's plans to the entry of `ranking`, also for the job's exact graph. */
void plans_store_winners(struct search *search, const struct trials *ranking,
                         Pretune__Entry *entry);

/* An entry that holds only the trials, and their plans for the job's exact graph. */
Pretune__Entry *plans_store_all(struct search *search);

/* ---- result.c ---- */

Pretune__Entry *result_of(struct search *search);

#endif
