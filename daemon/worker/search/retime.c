/* The contenders are timed again in interleaved rounds, so that a drifting clock slows all alike.
 * Who contends is decided anew for each round. */
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/worker/search/search_state.h"

#define FEW_TIMINGS 3  /* enough for a median, and for whatever is not close to the leader */
#define EXTRA_ROUNDS 4 /* for those who came to contend late */
#define NEAR_LEADER 1.25
#define TRIAL_BUDGET_US 30000 /* for the timings after the first few */
#define MAX_ROUND_US 250000

static const struct schedule {
    int rounds;
    double first_margin;
    double later_margin;
    double hopeless_us; /* a hopeless candidate that takes longer is not timed again */
} quick = {3, 1.05, 1.025, 300}, exhaustive = {MAX_TIMINGS, 1.1, 1.04, LONG_RUN_US};

static bool deserves_timing(const struct trial *trial, const struct trial *best,
                            const struct schedule *schedule, int round)
{
    int count = trial->is_retimed ? trial->timing_count : 0;

    if (trial->time_us > MAX_ROUND_US ||
        trial->time_us > MAX(HOPELESS_FACTOR * best->time_us, schedule->hopeless_us))
        return false;
    return count < FEW_TIMINGS ||
           (round < schedule->rounds && trial->time_us < NEAR_LEADER * best->time_us &&
            trial->time_us * count < TRIAL_BUDGET_US);
}

static struct trials pick(const struct search *search, const struct trial *best, int round)
{
    const struct schedule *schedule =
        search->job->effort == EFFORT_EXHAUSTIVE || search->job->chosen ? &exhaustive : &quick;
    struct trials picked = select_finalists(&search->trials, best,
                                            round <= schedule->rounds / 5 ? schedule->first_margin
                                                                          : schedule->later_margin);
    size_t kept = 0;

    for (size_t i = 0; round < schedule->rounds + EXTRA_ROUNDS && i < picked.count; i++)
        if (deserves_timing(picked.items[i], best, schedule, round))
            picked.items[kept++] = picked.items[i];
    picked.count = kept;
    return picked;
}

/* A trial from an earlier search is built and checked again. */
static void revive(struct search *search, const struct trials *finalists)
{
    for (size_t i = 0; i < finalists->count; i++)
        build_start(search, finalists->items[i]);
    for (size_t i = 0; i < finalists->count; i++)
        if (!finalists->items[i]->op && build_trial(search, finalists->items[i]))
            run_trial(search, finalists->items[i]);
    run_trial_confirm(search);
}

static void run_round(struct search *search, const struct trials *finalists, int round, int repeats)
{
    struct timing timing;
    struct error error;

    gpu_lock_take(search);
    phase_enter(PHASE_TIMING);
    progress_step(search, NULL, 0);
    noise_listen(search, NULL);
    if (test_buffers_move(&search->test_buffers, round) && finalists->items[0]->op)
        run_trial_sample(search, finalists->items[0], 2, &timing, &error);
    for (size_t i = 0; i < finalists->count; i++) {
        /* Each round starts elsewhere, so that no candidate always follows the same one. */
        struct trial *trial = finalists->items[(i + (size_t)round) % finalists->count];
        if (!trial->op)
            continue;
        int affordable = timing_repeats(trial->time_us / HOPELESS_FACTOR);
        if (!run_trial_sample(search, trial, MIN(repeats, affordable), &timing, &error)) {
            failure_settle(search, trial, &error);
            continue;
        }
        if (!trial->is_retimed)
            trial->timing_count = 0;
        trial->is_retimed = true;
        trial_add_timing(trial, timing.device_us);
    }
    test_buffers_move(&search->test_buffers, -1);
}

static const struct trial *leader(const struct search *search)
{
    return select_fastest(&search->trials, search->job->constraints);
}

void retime_contenders(struct search *search)
{
    run_trial_confirm(search);
    const struct trial *best = leader(search);
    /* One count for all near the leader, so that the events' own cost weighs the same on each. */
    int repeats = best ? timing_repeats(best->time_us) : 1;

    for (int round = 0; best; round++) {
        struct trials finalists = pick(search, best, round);
        if (finalists.count > 0) {
            revive(search, &finalists);
            run_round(search, &finalists, round, repeats);
        }
        free(finalists.items);
        best = finalists.count > 0 ? leader(search) : NULL;
    }
}
