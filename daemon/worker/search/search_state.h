/* One tuning job, from its problem to its entry. */
#pragma once

#include "daemon/worker/base/phases.h"
#include "daemon/worker/measure/throttle.h"
#include "daemon/worker/measure/timing.h"
#include "daemon/worker/measure/verifier.h"
#include "daemon/worker/search/selection.h"
#include "proto/worker.pb-c.h"

/* What outlives a job. */
struct worker {
    pretune_gpu *gpu;
    struct gpu_session session;          /* unused with a device profile */
    const struct lister *const *listers; /* ends with NULL */
    struct throttle throttle;
};

struct search {
    struct worker *worker;
    const Pretune__Job *job;
    struct problem problem;
    const char *line;             /* that it was read from */
    const char *exact;            /* which of its graphs that is, as a plan names it */
    const struct graph *building; /* what ops are built for: the problem, or an exact graph of it */
    struct listing *listings;     /* of the families that took the problem */
    size_t listing_count;
    struct trials trials;
    struct builder_pool *pool; /* NULL until something is compiled */

    bool measuring;
    struct test_buffers test_buffers;
    struct verifier verifier;
    bool has_lock;
    double locked_at_us;
    const struct trial *prescreened; /* the guess that is being tried, or NULL */
    bool has_unchecked_runs;         /* scouts have run since the inputs were last checked */
    struct {
        bool others; /* as of the last turn */
        bool heard;
        double listened_us;
    } noise;

    double gpu_time_us; /* spent on first runs and screening */
    double rested_us;   /* waiting for the GPU's clock */
    bool searched_knobs;
    bool skipped_guess;   /* one of the knob search's, for lack of memory */
    struct error refusal; /* why a family listed nothing */

    /* Both have STATUS_OK until then. The first fails a job that finds no answer, and the second
     * fails any. */
    struct error failure; /* a library's, of one of its own suggestions */
    struct error lack;    /* of something in resources.h, which has spoilt the search */
};

/* Reports its progress and its result to the daemon. All GPU memory is free again before the
 * result. A candidate's fault ends the process. */
void search_run(struct worker *worker, const Pretune__Job *job);

/* ---- listing.c ---- */

bool listings_open(struct search *search, struct error *error);
void listings_close(struct search *search);

/* Has each family list, and takes in what the daemon knows of the candidates. */
bool listings_fill(struct search *search, struct error *error);
void listings_adopt_history(struct search *search);

/* The trial for a candidate that the daemon knows, or NULL if no family here has it. */
struct trial *listings_adopt(struct search *search, const Pretune__Candidate *candidate);

/* NULL if that family did not take the problem. */
struct listing *listings_find(struct search *search, const char *family);

/* The trial for a choice that the library need not have suggested, or NULL if it refuses that. */
struct trial *listings_propose(struct search *search, struct listing *listing, struct choice choice,
                               struct error *error);

/* ---- suggestions.c ---- */

/* Tries the listed candidates that the effort and the request call for. */
void suggestions_try(struct search *search, Pretune__Effort effort);

/* Tries one candidate, which may be compiling. */
void suggestions_try_one(struct search *search, struct trial *trial);

/* ---- neighbours.c, walk.c ---- */

/* The untried trials that differ from `centre` in one knob, or in two where one is refused. */
struct trials neighbours_of(struct search *search, const struct trial *parent);

/* Tries everything that is listed, and searches the knobs. */
void knob_search_run(struct search *search);

/* ---- build.c ---- */

/* Starts compiling on another thread, if the trial needs that. */
void build_start(struct search *search, struct trial *trial);

/* Gives the trial an op, at once or when its thread is done. The second settles it if that fails.
 */
bool build_op(struct search *search, struct trial *trial, struct error *error);
bool build_trial(struct search *search, struct trial *trial);

/* A started trial that has finished compiling, or NULL. With `wait`, NULL only if none is left. */
struct trial *build_next(struct search *search, bool wait);
size_t build_count_started(const struct search *search);

/* Forgets whatever was started, and waits for the threads to end. */
void build_stop(struct search *search);

/* ---- turn.c ---- */

/* A GPU's workers take turns, so that one measures while the others list and compile. All of these
 * may be repeated. The first turn sets up the rig, and fails if there is no room for it. */
bool gpu_lock_take_first(struct search *search, struct error *error);
void gpu_lock_take(struct search *search);
void gpu_lock_give_back(struct search *search);
/* Ends a turn that has gone on for a while. */
void gpu_lock_yield(struct search *search);

/* ---- measure.c ---- */

/* Verifies and times a built trial, and settles it. run_trial_confirm() must follow. */
void run_trial(struct search *search, struct trial *trial);

/* Runs the checks for which the inputs have to change: on undefined inputs, on whole numbers, and
 * of a matrix product's scaled form. */
void run_trial_confirm(struct search *search);

/* Whether another op for a ranked trial, such as one loaded from its plan, is right too. */
bool run_trial_accepts(struct search *search, struct trial *trial, pretune_op *op,
                       struct error *error);

/* Neither checks the output. Both fail if the library refuses or the workspace cannot be had. */
bool run_trial_first(struct search *search, struct trial *trial, struct timing *timing,
                     struct error *error);
bool run_trial_sample(struct search *search, struct trial *trial, int repeats,
                      struct timing *timing, struct error *error);

/* ---- scout.c ---- */

/* Times a built trial first, and goes on to run_trial() only if it could win some request. */
void prescreen_trial(struct search *search, struct trial *trial);

/* ---- finals.c ---- */

/* Times the contenders again, in interleaved rounds. */
void retime_contenders(struct search *search);

/* ---- noise.c ---- */

/* Checks whether other work is on the GPU, if there is a reason to. `timing` may be NULL. */
void noise_listen(struct search *search, const struct timing *timing);
bool noise_spoiled(const struct search *search);

/* ---- progress.c ---- */

/* Tells the daemon what comes next. `trial` may be NULL. */
void progress_step(const struct search *search, const struct trial *trial, uint64_t allowance_ms);
void progress_settle(struct search *search, struct trial *trial, Pretune__Outcome outcome,
                     const char *reason);

/* ---- failure.c ---- */

/* Whether the error of building or running the trial may pass, and so is no verdict on it. Sets
 * search->lack if the host lacks something. */
bool failure_may_pass(struct search *search, const struct trial *trial, const struct error *error);

/* Settles a trial that could not be built or run, or that failed a check. */
void failure_settle(struct search *search, struct trial *trial, const struct error *error);

/* ---- plans.c ---- */

/* Adds the short list's plans to the entry of `ranking`, also for the job's exact graph. */
void plans_store_winners(struct search *search, const struct trials *ranking,
                         Pretune__Entry *entry);

/* Adds the plans of all of the entry's candidates, which are `trials`, for the job's exact graph.
 */
void plans_store_all(struct search *search, const struct trials *trials, Pretune__Entry *entry);

/* ---- topology.c ---- */

/* Takes in the job's candidates from other sizes, after the listing. */
void kernel_reuse_adopt(struct search *search);

/* Sets entry->topology from the entry's `ranking`. */
void kernel_reuse_store(struct search *search, const struct trials *ranking, Pretune__Entry *entry);

/* ---- second_size.c ---- */

/* Whether the trial's kernel cache gives right results at another size than the problem's. */
bool second_size_accepts(struct search *search, const struct trial *trial,
                         ProtobufCBinaryData kernels);

/* ---- stock_cost.c ---- */

/* What the problem would cost a program without pretune. The caller frees it. */
Pretune__StockCost *stock_cost_of(const struct search *search);

/* ---- result.c, engines.c; the caller frees the results ---- */

Pretune__Entry *result_of_search(struct search *search);
/* An entry that holds only these trials. */
Pretune__Entry *result_of_trials(struct search *search, const struct trials *trials);

Pretune__Engines *engines_of_search(struct search *search);
/* With no `best`. */
Pretune__Engine *engines_describe(struct search *search, const struct trial *trial);
