/* Running a candidate: it is verified, timed once, and verified again. */
#include <math.h>
#include <stdlib.h>

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/search/search_state.h"
#include "proto/base/clock.h"
#include "proto/wire/worker_link.h"

/* A first run this long is its own timing, if loading the kernel was no real part of it. */
#define LONG_RUN_HOST_SHARE 0.05

/* Launches in a row are not slower than one alone by this much, unless something came between. */
#define DISTURBED 1.3

/* How long a run may take, beyond the daemon's hang timeout: a multiple of the leader's time or,
 * without one, the time at a pace that the slowest kernels keep. */
#define LEADER_MULTIPLE 50
#define SLOWEST_TERMS_PER_MS 2e7

/* A job that has waited this long for the GPU's clock takes it as it is. */
#define MAX_REST_US 1.5e6

static const struct trial *leader(const struct search *search)
{
    return select_fastest(&search->trials, search->job->constraints);
}

static bool announce(struct search *search, const struct trial *trial, const pretune_op *op,
                     enum phase phase, struct error *error)
{
    const struct trial *best = leader(search);
    double allowance_ms = best ? LEADER_MULTIPLE * best->time_us / 1e3
                               : graph_product_count(&search->problem.graph) / SLOWEST_TERMS_PER_MS;

    gpu_lock_take(search);
    phase_enter(phase);
    progress_step(search, trial, (uint64_t)fmin(allowance_ms + 4 * trial->time_us / 1e3, 1e9));
    return test_buffers_reserve_workspace(&search->test_buffers, op->workspace_bytes, error);
}

/* True if it ran. A fault does not return. */
static bool check_run(enum run_result result, const struct error *error)
{
    if (result == RUN_FAULTED)
        daemon_link_report_error(error);
    return result == RAN;
}

bool run_trial_first(struct search *search, struct trial *trial, struct timing *timing,
                     struct error *error)
{
    return announce(search, trial, trial->op, PHASE_TIMING, error) &&
           check_run(timing_run_first(&search->test_buffers, trial->op, timing, error), error);
}

static uint32_t read_clock(void *context)
{
    struct gpu_session *session = context;
    struct error error;

    if (!timing_read_clock(session, &error))
        daemon_link_report_error(&error);
    return session->gate->clock_mhz;
}

/* True if the last sample ran at a lowered clock, and is to be taken again. Waiting would double a
 * quick search's timing, which is too brief to gain from it. */
static bool rest_if_throttled(struct search *search)
{
    struct worker *worker = search->worker;
    double start_us = clock_us();

    if (!throttle_is_slow(&worker->throttle, worker->session.gate->clock_mhz) ||
        search->job->effort != EFFORT_EXHAUSTIVE || search->noise.heard ||
        search->rested_us > MAX_REST_US)
        return false;
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    throttle_rest(&worker->throttle, read_clock, &worker->session);
    search->rested_us += clock_us() - start_us;
    return true;
}

bool run_trial_sample(struct search *search, struct trial *trial, int repeats,
                      struct timing *timing, struct error *error)
{
    do {
        if (!announce(search, trial, trial->op, PHASE_TIMING, error) ||
            !check_run(timing_run_queued(&search->test_buffers, trial->op, repeats, timing, error),
                       error))
            return false;
    } while (rest_if_throttled(search));
    /* A thread that loads a kernel can hold up the launches. */
    if (timing->gate_expired && build_count_started(search) > 0 &&
        !check_run(timing_run_queued(&search->test_buffers, trial->op, repeats, timing, error),
                   error))
        return false;
    noise_listen(search, timing);
    return true;
}

/* What a scout wrote astray must not be blamed on the next candidate that is checked. */
static void check_after_prescreening(struct search *search)
{
    struct error error;

    if (!search->has_unchecked_runs)
        return;
    gpu_lock_take(search);
    phase_enter(PHASE_VERIFYING);
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    if (!verifier_check_inputs(&search->verifier, &error))
        daemon_link_report_error(&error);
    search->has_unchecked_runs = false;
}

/* A suggestion's wrong result does not return: whatever wrote it may have written anywhere, and the
 * library's users should be warned off by a ban. Made-up knobs that only compute wrongly are common
 * enough not to be worth two workers each. */
static struct verification judge(struct search *search, struct trial *trial, const pretune_op *op)
{
    struct verification verification;
    struct error error;

    phase_enter(PHASE_VERIFYING);
    if (!verifier_judge(&search->verifier, trial->choice.notes, op->workspace_bytes, &verification,
                        &error))
        daemon_link_report_error(&error);
    if (search->test_buffers.data == DATA_SCALED)
        snprintf(verification.cause + strlen(verification.cause),
                 sizeof verification.cause - strlen(verification.cause),
                 ", with alpha, beta and C %s",
                 search->test_buffers.in_place ? "in place" : "apart from D");
    if (verification.accuracy == WRONG && (trial->library_rank > 0 || verification.wrote_astray))
        daemon_link_report_fault(verification.cause, true);
    trial->distrusted |= verification.accuracy == WRONG;
    return verification;
}

static bool run_poisoned(struct search *search, const struct trial *trial, pretune_op *op,
                         struct timing *timing, struct error *error)
{
    check_after_prescreening(search);
    if (!announce(search, trial, op, PHASE_VERIFYING, error))
        return false;
    verifier_poison(&search->verifier, op->workspace_bytes);
    return check_run(timing_run_first(&search->test_buffers, op, timing, error), error);
}

static bool run_for_check(struct search *search, const struct trial *trial, struct error *error)
{
    struct timing timing;

    if (!run_poisoned(search, trial, trial->op, &timing, error))
        return false;
    search->gpu_time_us += fmax(timing.device_us - timing.host_us, 0);
    return true;
}

/* Notes what a verdict shows. False if it rules the trial out. Rounding that has no note is
 * accepted only of the library's first suggestion, which a program runs without pretune too, and of
 * a user's own choice. */
static bool accept_verification(const struct search *search, struct trial *trial,
                                const struct verification *verification, struct error *error)
{
    bool is_reduced = verification->accuracy == ACCURATE_AS_REDUCED &&
                      (trial->library_rank == 1 || search->job->chosen);

    trial->error = fmax(trial->error, verification->error);
    if (is_reduced)
        trial->choice.notes |= NOTE_REDUCED_PRECISION;
    if (verification->accuracy == ACCURATE_AS_TF32)
        trial->choice.notes |= NOTE_TF32;
    return verification->accuracy == ACCURATE || verification->accuracy == ACCURATE_AS_TF32 ||
           is_reduced || fail(error, STATUS_UNSUPPORTED, "%s", verification->cause);
}

/* Times a trial whose first run was right. What it leaves in the output is that of a later run. */
static bool screen(struct search *search, struct trial *trial, struct timing *timing,
                   struct error *error)
{
    const struct trial *best = leader(search);

    if (!run_trial_sample(search, trial, 1, timing, error))
        return false;
    double alone_us = timing->device_us;
    int repeats = timing_repeats(alone_us);
    search->gpu_time_us += alone_us;
    if (repeats > 1 && (!best || alone_us < HOPELESS_FACTOR * best->time_us + 5) &&
        !run_trial_sample(search, trial, repeats, timing, error))
        return false;
    if (timing->device_us > DISTURBED * alone_us)
        timing->device_us = alone_us;
    /* The samples ran on buffers that are not checked, or added into the output again and again. */
    return !(search->test_buffers.spares.rotating ||
             graph_has_operation(&search->problem.graph, OP_SPARSE_GEMM)) ||
           run_for_check(search, trial, error);
}

static bool check_later_run(struct search *search, struct trial *trial, uint64_t first_checksum,
                            struct error *error)
{
    struct verification verification = judge(search, trial, trial->op);

    if (verification.output_checksum != first_checksum)
        trial->choice.notes |= NOTE_NONDETERMINISTIC;
    return accept_verification(search, trial, &verification, error);
}

static void switch_data(struct search *search, enum test_data data)
{
    struct error error;

    check_after_prescreening(search);
    gpu_lock_take(search);
    phase_enter(PHASE_VERIFYING);
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    if (!verifier_switch(&search->verifier, data, &error))
        daemon_link_report_error(&error);
}

/* In a long sum, rounding is larger than the few terms that a faulty split would lose. */
static bool check_on_exact_data(struct search *search, struct trial *trial, struct error *error)
{
    if (!run_for_check(search, trial, error))
        return false;
    struct verification verification = judge(search, trial, trial->op);
    return verification.accuracy == ACCURATE ||
           fail(error, STATUS_UNSUPPORTED, "%s", verification.cause);
}

/* Zero times NaN is NaN, so this is no fault. But what reads the input cannot serve everyone. */
static bool check_on_undefined_data(struct search *search, struct trial *trial, struct error *error)
{
    struct verification verification;

    if (!run_for_check(search, trial, error))
        return false;
    if (!verifier_judge(&search->verifier, trial->choice.notes, trial->op->workspace_bytes,
                        &verification, error))
        daemon_link_report_error(error);
    if (verification.wrote_astray)
        daemon_link_report_fault(verification.cause, true);
    if (verification.accuracy != WRONG)
        return accept_verification(search, trial, &verification, error);
    return fail(error, STATUS_UNSUPPORTED,
                "it reads an input whose factor is 0, which may hold NaN");
}

static bool check_scaled(struct search *search, struct trial *trial, struct error *error)
{
    for (int in_place = 0; in_place <= 1; in_place++) {
        search->test_buffers.in_place = in_place;
        if (!run_for_check(search, trial, error))
            return false;
        struct verification verification = judge(search, trial, trial->op);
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
    return data == DATA_EXACT ? tolerance_wants_exact_data(graph, trial->choice.notes)
                              : test_data_has_undefined(graph);
}

/* Whether it needs any of the confirmations from the `first` on. */
static bool needs_confirming(const struct search *search, const struct trial *trial, size_t first)
{
    for (size_t i = first; i < COUNT_OF(confirmations); i++)
        if (needs_check_on(search, trial, confirmations[i].data))
            return true;
    return false;
}

static bool verify_and_screen(struct search *search, struct trial *trial, struct error *error)
{
    const struct trial *best = leader(search);
    struct timing timing;

    if (!run_poisoned(search, trial, trial->op, &timing, error))
        return false;
    search->gpu_time_us += fmax(timing.device_us - timing.host_us, 0);
    struct verification verification = judge(search, trial, trial->op);
    /* It is not served either way, and this decides whether it is banned. */
    if (verification.accuracy == DOUBTFUL) {
        switch_data(search, DATA_EXACT);
        check_on_exact_data(search, trial, error);
        switch_data(search, DATA_RANDOM);
    }
    if (!accept_verification(search, trial, &verification, error))
        return false;

    bool timed = best && timing.device_us > fmax(LONG_RUN_US, HOPELESS_FACTOR * best->time_us) &&
                 timing.host_us < LONG_RUN_HOST_SHARE * timing.device_us;
    if (!(timed ? run_for_check(search, trial, error) : screen(search, trial, &timing, error)) ||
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

void run_trial(struct search *search, struct trial *trial)
{
    struct error error;

    if (trial->prescreen_us == 0)
        phases_count_run();
    if (!verify_and_screen(search, trial, &error)) {
        failure_settle(search, trial, &error);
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
        if (search->test_buffers.data != confirmation->data)
            switch_data(search, confirmation->data);
        if (!confirmation->check(search, trial, &error))
            failure_settle(search, trial, &error);
        else if (!needs_confirming(search, trial, step + 1))
            rank(search, trial);
        gpu_lock_yield(search);
    }
}

void run_trial_confirm(struct search *search)
{
    for (size_t step = 0; step < COUNT_OF(confirmations); step++)
        confirm_on(search, step);
    for (size_t i = 0; i < search->trials.count; i++)
        if (search->trials.items[i]->unconfirmed)
            rank(search, search->trials.items[i]);
    if (search->test_buffers.data != DATA_RANDOM)
        switch_data(search, DATA_RANDOM);
}

bool run_trial_accepts(struct search *search, struct trial *trial, pretune_op *op,
                       struct error *error)
{
    struct trial suggested = *trial;
    struct timing timing;

    /* It is about to be served, so a wrong result is a fault whoever proposed it. */
    suggested.library_rank += trial->library_rank == 0;
    if (!run_poisoned(search, trial, op, &timing, error))
        return false;
    struct verification verification = judge(search, &suggested, op);
    return verification.accuracy == ACCURATE ||
           fail(error, STATUS_UNSUPPORTED, "%s", verification.cause);
}
