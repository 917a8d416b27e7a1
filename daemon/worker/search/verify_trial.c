#include "daemon/worker/search/verify_trial.h"

#include <math.h>

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/search/gpu_lock.h"
#include "daemon/worker/search/progress.h"
#include "daemon/worker/search/time_trial.h"
#include "proto/types/attention.h"

/* A hopeless trial's long first run serves as its timing if the launch call, which loads the
 * kernel, took less than this share of it. */
#define LONG_RUN_HOST_SHARE 0.05

bool verify_trial_set_up(struct search *search, struct error *error)
{
    const Pretune__Job *job = search->job;

    gpu_lock_take_for_check(search);
    struct test_buffers_options options = {.budget_bytes = job->memory_budget_bytes,
                                           .rotating = job->rotating,
                                           .moving = job->effort == EFFORT_EXHAUSTIVE,
                                           .scaled = search->problem.type->class == CLASS_MATMUL,
                                           .shared = search->gpu_is_shared};
    return test_buffers_open(&search->buffers, &search->worker->session, &search->problem.graph,
                             options, error) &&
           verifier_open(&search->verifier, &search->buffers, error);
}

/* Prescreening runs are not checked. If one of them has damaged the inputs, the next trial to be
 * verified must not get the blame. */
static void check_after_prescreening(struct search *search)
{
    struct error error;

    if (!search->has_unchecked_runs)
        return;
    gpu_lock_take_for_check(search);
    if (!verifier_check_inputs(&search->verifier, &error))
        daemon_link_report_error(&error);
    search->has_unchecked_runs = false;
}

/* Checks the output of the last run. A suggestion's wrong result is a fault and does not return:
 * the kernel may have written anywhere, and a ban should warn off the library's users. A guess that
 * only computes wrong values is just distrusted, because that is too common to be worth two workers
 * each time. */
static struct verification check_output(struct search *search, struct trial *trial,
                                        const pretune_op *op)
{
    struct verification verification;
    struct error error;

    phases_enter(PHASE_VERIFYING);
    if (!verifier_check_run(&search->verifier, trial->choice.notes, op->workspace_bytes,
                            &verification, &error))
        daemon_link_report_error(&error);
    if (search->buffers.data == DATA_SCALED)
        snprintf(verification.cause + strlen(verification.cause),
                 sizeof verification.cause - strlen(verification.cause),
                 ", with alpha, beta and C %s",
                 search->buffers.in_place ? "in place" : "apart from D");
    if (verification.accuracy == WRONG &&
        (trial->library_rank > 0 || verification.wrote_out_of_bounds))
        daemon_link_report_fault(verification.cause, true);
    trial->distrusted |= verification.accuracy == WRONG;
    return verification;
}

/* Runs the op once on poisoned outputs and workspace, so that check_output() can see what it
 * wrote. */
static bool run_poisoned(struct search *search, const struct trial *trial, pretune_op *op,
                         struct timing *timing, struct error *error)
{
    check_after_prescreening(search);
    if (!gpu_lock_take_for_run(search, trial, op, PHASE_VERIFYING, error))
        return false;
    verifier_poison(&search->verifier, op->workspace_bytes);
    return progress_check_run(timing_run_first(&search->buffers, op, timing, error), error);
}

static bool run_for_check(struct search *search, const struct trial *trial, struct error *error)
{
    struct timing timing;

    if (!run_poisoned(search, trial, trial->op, &timing, error))
        return false;
    search->gpu_time_us += fmax(timing.device_us - timing.host_us, 0);
    return true;
}

/* Records the error and the numerical notes that a verification shows, and returns false if it
 * rules the trial out. Reduced precision that the library did not declare is accepted only of its
 * first suggestion, which a program runs without pretune too, and of a user's own choice. */
static bool accept_verification(const struct search *search, struct trial *trial,
                                const struct verification *verification, struct error *error)
{
    bool is_reduced = verification->accuracy == ACCURATE_AS_REDUCED &&
                      (trial->library_rank == 1 || search->job->chosen || trial->pinned);

    trial->error = fmax(trial->error, verification->error);
    if (is_reduced)
        trial->choice.notes |= NOTE_REDUCED_PRECISION;
    if (verification->accuracy == ACCURATE_AS_TF32)
        trial->choice.notes |= NOTE_TF32;
    return verification->accuracy == ACCURATE || verification->accuracy == ACCURATE_AS_TF32 ||
           is_reduced || fail(error, STATUS_UNSUPPORTED, "%s", verification->cause);
}

static bool check_later_run(struct search *search, struct trial *trial, uint64_t first_checksum,
                            struct error *error)
{
    struct verification verification = check_output(search, trial, trial->op);

    if (verification.output_checksum != first_checksum ||
        attention_is_nondeterministic(&search->problem.graph))
        trial->choice.notes |= NOTE_NONDETERMINISTIC;
    return accept_verification(search, trial, &verification, error);
}

static void switch_data(struct search *search, enum test_data data)
{
    struct error error;

    check_after_prescreening(search);
    gpu_lock_take_for_check(search);
    if (!verifier_switch(&search->verifier, data, &error))
        daemon_link_report_error(&error);
}

/* In a long sum of random data, rounding hides the few terms that a faulty split would lose. Sums
 * of small whole numbers are exact, and show them. */
static bool check_on_exact_data(struct search *search, struct trial *trial, struct error *error)
{
    if (!run_for_check(search, trial, error))
        return false;
    struct verification verification = check_output(search, trial, trial->op);
    return verification.accuracy == ACCURATE ||
           fail(error, STATUS_UNSUPPORTED, "%s", verification.cause);
}

/* Rejects a trial that reads an input whose factor is 0, since some programs leave that input
 * uninitialized. Zero times NaN is NaN, so the wrong result is not a fault. */
static bool check_on_undefined_data(struct search *search, struct trial *trial, struct error *error)
{
    struct verification verification;

    if (!run_for_check(search, trial, error))
        return false;
    if (!verifier_check_run(&search->verifier, trial->choice.notes, trial->op->workspace_bytes,
                            &verification, error))
        daemon_link_report_error(error);
    if (verification.wrote_out_of_bounds)
        daemon_link_report_fault(verification.cause, true);
    if (verification.accuracy != WRONG)
        return accept_verification(search, trial, &verification, error);
    return fail(error, STATUS_UNSUPPORTED,
                "it reads an input whose factor is 0, which may hold NaN");
}

/* Checks the product with an alpha and a beta, first with C apart from the output and then in
 * place. */
static bool check_scaled(struct search *search, struct trial *trial, struct error *error)
{
    for (int in_place = 0; in_place <= 1; in_place++) {
        search->buffers.in_place = in_place;
        if (!run_for_check(search, trial, error))
            return false;
        struct verification verification = check_output(search, trial, trial->op);
        if (!accept_verification(search, trial, &verification, error))
            return false;
    }
    return true;
}

/* The checks for which the inputs have to change, in the order in which they run. */
static const struct confirmation {
    enum test_data data;
    bool (*check)(struct search *search, struct trial *trial, struct error *error);
} confirmations[] = {
    {DATA_UNDEFINED, check_on_undefined_data},
    {DATA_EXACT, check_on_exact_data},
    {DATA_SCALED, check_scaled},
};

static bool needs_check_on(const struct search *search, const struct trial *trial,
                           enum test_data data)
{
    const struct graph *graph = &search->problem.graph;

    if (data == DATA_SCALED)
        return search->problem.type->class == CLASS_MATMUL && trial->lister->backend->takes_scaling;
    return data == DATA_EXACT ? tolerance_requires_exact_data(graph, trial->choice.notes)
                              : test_data_has_undefined(graph);
}

/* Says whether the trial needs any of the confirmations from the index `first` on. */
static bool needs_confirming(const struct search *search, const struct trial *trial, size_t first)
{
    for (size_t i = first; i < COUNT_OF(confirmations); i++)
        if (needs_check_on(search, trial, confirmations[i].data))
            return true;
    return false;
}

static bool verify_and_time(struct search *search, struct trial *trial, struct error *error)
{
    const struct trial *best = search_leader_for(search, trial);
    struct timing timing;

    if (!run_poisoned(search, trial, trial->op, &timing, error))
        return false;
    search->gpu_time_us += fmax(timing.device_us - timing.host_us, 0);
    struct verification verification = check_output(search, trial, trial->op);
    /* A doubtful trial is rejected in any case. The exact data decides whether it is banned too. */
    if (verification.accuracy == DOUBTFUL) {
        switch_data(search, DATA_EXACT);
        check_on_exact_data(search, trial, error);
        switch_data(search, DATA_RANDOM);
    }
    if (!accept_verification(search, trial, &verification, error))
        return false;

    bool is_timed = best && timing.device_us > fmax(LONG_RUN_US, HOPELESS_FACTOR * best->time_us) &&
                    timing.host_us < LONG_RUN_HOST_SHARE * timing.device_us;
    /* The second check needs a run of its own if no samples are taken, if they run on buffers that
     * are not checked, or if each of them adds into the output. */
    bool runs_again = is_timed || search->buffers.spares.rotating ||
                      graph_has_operation(&search->problem.graph, OP_SPARSE_GEMM);
    if ((!is_timed && !time_trial_initial(search, trial, &timing, error)) ||
        (runs_again && !run_for_check(search, trial, error)) ||
        !check_later_run(search, trial, verification.output_checksum, error))
        return false;
    trial_add_timing(trial, timing.device_us);
    return true;
}

static void rank(struct search *search, struct trial *trial)
{
    if (trial->distrusted)
        progress_settle(search, trial, OUTCOME_REJECTED,
                        "gave a wrong result once, though not again");
    else
        progress_settle(search, trial, OUTCOME_RANKED, "");
}

void verify_trial_and_time(struct search *search, struct trial *trial)
{
    struct error error;

    if (trial->prescreen_us == 0)
        phases_count_run();
    if (!verify_and_time(search, trial, &error)) {
        progress_settle_failure(search, trial, &error);
    } else if (needs_confirming(search, trial, 0)) {
        trial_settle(trial, OUTCOME_RANKED, "");
        trial->unconfirmed = true;
    } else {
        rank(search, trial);
    }
}

static void confirm_on(struct search *search, size_t step)
{
    const struct confirmation *confirmation = &confirmations[step];
    struct error error;

    for (size_t i = 0; i < search->trials.count; i++) {
        struct trial *trial = search->trials.items[i];
        if (!trial->unconfirmed || !needs_check_on(search, trial, confirmation->data))
            continue;
        if (search->buffers.data != confirmation->data)
            switch_data(search, confirmation->data);
        if (!confirmation->check(search, trial, &error))
            progress_settle_failure(search, trial, &error);
        else if (!needs_confirming(search, trial, step + 1))
            rank(search, trial);
        gpu_lock_yield(search);
    }
}

void verify_trial_confirm(struct search *search)
{
    for (size_t step = 0; step < COUNT_OF(confirmations); step++)
        confirm_on(search, step);
    for (size_t i = 0; i < search->trials.count; i++)
        if (search->trials.items[i]->unconfirmed)
            rank(search, search->trials.items[i]);
    if (search->buffers.data != DATA_RANDOM)
        switch_data(search, DATA_RANDOM);
}

bool verify_trial_op(struct search *search, struct trial *trial, pretune_op *op,
                     struct error *error)
{
    struct trial suggested = *trial;
    struct timing timing;

    /* The op is about to be served, so a wrong result is a fault even for a guess. check_output()
     * therefore gets a copy of the trial that counts as a suggestion. */
    suggested.library_rank += trial->library_rank == 0;
    if (!run_poisoned(search, trial, op, &timing, error))
        return false;
    struct verification verification = check_output(search, &suggested, op);
    return verification.accuracy == ACCURATE ||
           fail(error, STATUS_UNSUPPORTED, "%s", verification.cause);
}
