/* Running candidates: each is verified and screened, and the contenders are timed in rounds. */
#include <math.h>
#include <sys/param.h>

#include "daemon/worker/report.h"
#include "daemon/worker/search.h"
#include "daemon/worker/timing.h"
#include "daemon/worker_link.h"
#include "proto/memory.h"

/* A first run this long is its own timing, if loading the kernel was no real part of it. */
#define LONG_RUN_US 2000
#define LONG_RUN_HOST_SHARE 0.05

/* Slower than the leader by this factor, a candidate can win only a constrained request. */
#define HOPELESS 3

#define ROUNDS MAX_TIMINGS
#define FIRST_MARGIN 1.25
#define LATER_MARGIN 1.06
#define EARLY_ROUNDS 3
#define ROUNDS_BUDGET_US 30000 /* for one candidate, after the early rounds */
#define MAX_ROUND_US 250000

/* How long a run may take, beyond the daemon's hang timeout: a multiple of the leader's time or,
 * without one, the time at a pace that the slowest kernels keep. */
#define LEADER_MULTIPLE 50
#define SLOWEST_TERMS_PER_MS 2e7

static const struct trial *leader(const struct search *search)
{
    return select_fastest(&search->trials, search->job->constraints);
}

static void announce(const struct search *search, const struct trial *trial)
{
    const struct graph *graph = &search->problem.graph;
    const struct trial *best = leader(search);
    double terms = (double)graph_term_count(graph) * (double)tensor_elements(graph_output(graph));
    double allowance_ms =
        best ? LEADER_MULTIPLE * best->time_us / 1e3 : terms / SLOWEST_TERMS_PER_MS;

    progress_step(search, trial, (uint64_t)fmin(allowance_ms + 4 * trial->time_us / 1e3, 1e9));
}

/* True if it ran. A fault does not return. */
static bool check_run(enum run_result result, const struct error *error)
{
    if (result == RUN_FAULTED)
        report_fault(error->message, false);
    return result == RAN;
}

/* A wrong result does not return either: whatever wrote it may have written anywhere. */
static struct verdict judge(struct search *search, const struct trial *trial, const pretune_op *op)
{
    struct verdict verdict;
    struct error error;

    if (!verifier_judge(&search->verifier, trial->choice.notes, op->workspace_bytes, &verdict,
                        &error))
        report_fault(error.message, false);
    if (verdict.accuracy == WRONG)
        report_fault(verdict.cause, true);
    return verdict;
}

static bool run_poisoned(struct search *search, const struct trial *trial, pretune_op *op,
                         struct timing *timing, struct error *error)
{
    announce(search, trial);
    if (!rig_reserve_workspace(&search->rig, op->workspace_bytes, error))
        return false;
    verifier_poison(&search->verifier, op->workspace_bytes);
    return check_run(timing_run_first(&search->rig, op, timing, error), error);
}

/* Notes what a verdict shows. False if it rules the trial out. */
static bool accept_verdict(struct trial *trial, const struct verdict *verdict, struct error *error)
{
    trial->error = fmax(trial->error, verdict->error);
    if (verdict->accuracy == ACCURATE_AS_TF32)
        trial->choice.notes |= NOTE_TF32;
    if (verdict->accuracy == IMPRECISE || verdict->accuracy == DOUBTFUL)
        return fail(error, STATUS_UNSUPPORTED, "%s", verdict->cause);
    return true;
}

static bool time_queued(struct search *search, struct trial *trial, int repeats,
                        struct timing *timing, struct error *error)
{
    announce(search, trial);
    return rig_reserve_workspace(&search->rig, trial->op->workspace_bytes, error) &&
           check_run(timing_run_queued(&search->rig, trial->op, repeats, timing, error), error);
}

/* Times a trial whose first run was right, and checks that the runs after it are too. */
static bool screen(struct search *search, struct trial *trial, uint64_t first_checksum,
                   struct timing *timing, struct error *error)
{
    const struct trial *best = leader(search);

    if (!time_queued(search, trial, 1, timing, error))
        return false;
    search->gpu_time_us += timing->device_us;
    int repeats = timing_repeats(timing->device_us);
    if (repeats > 1 && (!best || timing->device_us < HOPELESS * best->time_us + 5) &&
        !time_queued(search, trial, repeats, timing, error))
        return false;

    struct verdict verdict = judge(search, trial, trial->op);
    if (verdict.output_checksum != first_checksum)
        trial->choice.notes |= NOTE_NONDETERMINISTIC;
    return accept_verdict(trial, &verdict, error);
}

static void switch_data(struct search *search, enum test_data data)
{
    struct error error;

    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    if (!verifier_switch(&search->verifier, data, &error))
        report_fault(error.message, false);
}

/* In a long sum, rounding is larger than the few terms that a faulty split would lose. */
static bool check_on_exact_data(struct search *search, struct trial *trial, struct error *error)
{
    struct timing timing;

    if (!tolerance_wants_exact_data(&search->problem.graph, trial->choice.notes))
        return true;
    switch_data(search, DATA_EXACT);
    bool ran = run_poisoned(search, trial, trial->op, &timing, error);
    if (ran) {
        search->gpu_time_us += timing.device_us;
        judge(search, trial, trial->op);
    }
    switch_data(search, DATA_RANDOM);
    return ran;
}

static bool verify_and_screen(struct search *search, struct trial *trial, struct error *error)
{
    const struct trial *best = leader(search);
    struct timing timing;

    if (!run_poisoned(search, trial, trial->op, &timing, error))
        return false;
    search->gpu_time_us += fmax(timing.device_us - timing.host_us, 0);
    struct verdict verdict = judge(search, trial, trial->op);
    if (verdict.accuracy == DOUBTFUL && !check_on_exact_data(search, trial, error))
        return false;
    if (!accept_verdict(trial, &verdict, error))
        return false;

    bool timed = best && timing.device_us > fmax(LONG_RUN_US, HOPELESS * best->time_us) &&
                 timing.host_us < LONG_RUN_HOST_SHARE * timing.device_us;
    if (!timed && !screen(search, trial, verdict.output_checksum, &timing, error))
        return false;
    if (!check_on_exact_data(search, trial, error))
        return false;
    if (trial->distrusted)
        return fail(error, STATUS_UNSUPPORTED, "gave a wrong result once, though not again");
    trial_add_timing(trial, timing.device_us);
    return true;
}

void measure_trial(struct search *search, struct trial *trial)
{
    struct error error;

    if (verify_and_screen(search, trial, &error))
        progress_settle(search, trial, OUTCOME_RANKED, "");
    else
        progress_refused(search, trial, &error);
}

bool measure_accepts(struct search *search, struct trial *trial, pretune_op *op)
{
    struct timing timing;
    struct error error;

    return run_poisoned(search, trial, op, &timing, &error) &&
           judge(search, trial, op).accuracy == ACCURATE;
}

static bool deserves_round(const struct trial *trial, const struct trial *best, int round)
{
    if (trial->outcome != OUTCOME_RANKED || trial->time_us > MAX_ROUND_US)
        return false;
    if (trial->time_us > HOPELESS * best->time_us)
        return round < EARLY_ROUNDS && trial->time_us < LONG_RUN_US;
    return round < EARLY_ROUNDS || trial->time_us * round < ROUNDS_BUDGET_US;
}

/* A trial from an earlier worker is built again, and its first launch is checked, not timed. */
static void revive(struct search *search, const struct trials *finalists)
{
    struct trials unbuilt = {0};

    for (size_t i = 0; i < finalists->count; i++)
        if (!finalists->items[i]->op)
            trials_add(&unbuilt, finalists->items[i]);
    if (unbuilt.count > 0)
        build_trials(search, &unbuilt);
    for (size_t i = 0; i < unbuilt.count; i++)
        if (unbuilt.items[i]->op)
            measure_trial(search, unbuilt.items[i]);
    free(unbuilt.items);
}

static void run_round(struct search *search, const struct trials *finalists, int round, int repeats)
{
    for (size_t i = 0; i < finalists->count; i++) {
        /* Each round starts elsewhere, so that no candidate always follows the same one. */
        struct trial *trial = finalists->items[(i + (size_t)round) % finalists->count];
        struct timing timing;
        struct error error;
        if (!trial->op)
            continue;
        int affordable = timing_repeats(trial->time_us / HOPELESS);
        if (!time_queued(search, trial, MIN(repeats, affordable), &timing, &error)) {
            progress_refused(search, trial, &error);
            continue;
        }
        if (round == 0)
            trial->timing_count = 0;
        trial_add_timing(trial, timing.device_us);
    }
}

void measure_finalists(struct search *search)
{
    const struct trial *best = leader(search);
    /* One count for all near the leader, so that the events' own cost weighs the same on each. */
    int repeats = best ? timing_repeats(best->time_us) : 1;
    struct trials finalists = select_contenders(&search->trials, FIRST_MARGIN);

    for (int round = 0; round < ROUNDS && (best = leader(search)); round++) {
        size_t kept = 0;
        if (round == EARLY_ROUNDS) {
            struct trials close = select_contenders(&finalists, LATER_MARGIN);
            free(finalists.items);
            finalists = close;
        }
        for (size_t i = 0; i < finalists.count; i++)
            if (deserves_round(finalists.items[i], best, round))
                finalists.items[kept++] = finalists.items[i];
        finalists.count = kept;
        if (round == 0)
            revive(search, &finalists);
        run_round(search, &finalists, round, repeats);
    }
    free(finalists.items);
}
