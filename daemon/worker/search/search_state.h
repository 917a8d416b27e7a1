/* This header holds the state that the modules of this folder share while they run one job.
 * search_run() owns the state and all that it points to, except the worker and the job. Only the
 * main thread uses it, and so every module of this folder runs on that thread. The compile threads
 * of build.c get copies of a trial's choice, and only read the graph.
 *
 * These words have one meaning throughout the folder:
 *
 *   trial        a candidate, with what the search knows of it
 *   suggestion   a trial that its family listed; its library_rank is above 0
 *   guess        a trial that no family listed, such as one that the knob search made
 *   leader       the fastest ranked trial that the job's constraints allow
 *   to settle    to give a trial its outcome, such as ranked or rejected
 *
 * A fault ends the process, and another worker resumes the job. */
#pragma once

#include "daemon/worker/base/phases.h"
#include "daemon/worker/measure/throttle.h"
#include "daemon/worker/measure/verifier.h"
#include "daemon/worker/search/selection.h"
#include "proto/worker.pb-c.h"

/* What the process keeps from one job to the next. */
struct worker {
    pretune_gpu *gpu;
    struct gpu_session session;          /* not opened if the worker has no GPU context */
    const struct lister *const *listers; /* ends with NULL */
    struct throttle throttle;
};

struct search {
    struct worker *worker;
    const Pretune__Job *job;
    struct problem problem;
    const char *line;         /* the text that `problem` was parsed from */
    const char *exact;        /* `line` if that is the job's exact graph, and otherwise "" */
    struct listing *listings; /* one for each family that took the problem */
    size_t listing_count;
    struct trials trials;
    const struct trial *failed; /* the suggestion that `failure` is about, or NULL */

    const struct graph *building; /* what ops are built for: the problem, or an exact graph of it */
    struct build_pool *pool;      /* NULL until something is compiled */
    size_t builds_started;        /* given to the pool, and not yet collected */

    bool measuring; /* trials are run; if not, they rank in the order of listing */
    struct test_buffers buffers;
    struct verifier verifier;
    bool has_lock;
    double locked_at_us;
    bool gpu_is_shared;              /* another program was known to be on it at the last grant */
    const struct trial *prescreened; /* the guess that is being tried, or NULL */
    bool has_unchecked_runs;         /* prescreening has run since the inputs were last checked */
    struct {
        bool others; /* at the last grant of the lock, another program may have had a context */
        bool found;  /* a check has found another process at work during this job */
        double checked_us; /* when the last check ended */
    } noise;

    double gpu_time_us; /* spent on checked runs and initial timings; it limits suggestions_try() */
    double throttled_us; /* spent waiting for the GPU's clock to recover */
    bool searched_knobs;
    bool skipped_guess;   /* a guess was left untried because of a shortage */
    struct error refusal; /* why families listed nothing */

    /* A library's last failure to build or run one of its own suggestions. It fails the job if
     * the search finds no answer. */
    struct error failure;
    /* A shortage that has made the search incomplete, or STATUS_OK. It always fails the job. */
    struct error shortage;
};

/* Returns NULL if the search has no leader yet. */
static inline const struct trial *search_leader(const struct search *search)
{
    return selection_fastest(&search->trials, search->job->constraints);
}

/* Returns the leader that this trial is measured against, or NULL if it has none yet. */
static inline const struct trial *search_leader_for(const struct search *search,
                                                    const struct trial *trial)
{
    return selection_leader(&search->trials, search->job->constraints,
                            trial_family(trial)->is_extra);
}
