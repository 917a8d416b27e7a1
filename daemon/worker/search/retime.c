#include "daemon/worker/search/retime.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/worker/search/build.h"
#include "daemon/worker/search/gpu_lock.h"
#include "daemon/worker/search/progress.h"
#include "daemon/worker/search/time_trial.h"
#include "daemon/worker/search/verify_trial.h"

#define FEW_TIMINGS 3  /* enough for a median, and for whatever is not close to the leader */
#define EXTRA_ROUNDS 4 /* for trials that became contenders late */
#define NEAR_LEADER 1.25
#define TRIAL_BUDGET_US 30000 /* limits one trial's timings after the first few */
#define MAX_ROUND_US 250000

/* A margin is how much slower than its rival a trial may be and still take part. The early rounds
 * have the wider one. */
static const struct schedule {
    int rounds;
    double first_margin;
    double later_margin;
    double hopeless_us; /* a hopeless candidate that takes longer is not timed again */
} quick = {3, 1.05, 1.025, 300}, exhaustive = {MAX_TIMINGS, 1.1, 1.04, LONG_RUN_US};

/* All trials near a leader get the same number of launches, so that the events' own cost weighs the
 * same on each. */
struct repeats {
    int of_extra;
    int of_others;
};

static int repeats_for(const struct search *search, bool is_extra)
{
    const struct trial *best =
        selection_leader(&search->trials, search->job->constraints, is_extra);

    return best ? timing_repeats(best->time_us) : 1;
}

static bool deserves_timing(const struct search *search, const struct trial *trial,
                            const struct schedule *schedule, int round)
{
    const struct trial *best = search_leader_for(search, trial);
    int count = trial->is_retimed ? trial->timing_count : 0;

    if (!best || trial->time_us > MAX_ROUND_US ||
        trial->time_us > MAX(HOPELESS_FACTOR * best->time_us, schedule->hopeless_us))
        return false;
    return count < FEW_TIMINGS ||
           (round < schedule->rounds && trial->time_us < NEAR_LEADER * best->time_us &&
            trial->time_us * count < TRIAL_BUDGET_US);
}

static struct trials select_for_round(const struct search *search, int round)
{
    const struct schedule *schedule =
        search->job->effort == EFFORT_EXHAUSTIVE || search->job->chosen ? &exhaustive : &quick;
    struct trials selected = selection_to_retime(
        &search->trials, search->job->constraints,
        round <= schedule->rounds / 5 ? schedule->first_margin : schedule->later_margin);
    size_t count = 0;

    for (size_t i = 0; round < schedule->rounds + EXTRA_ROUNDS && i < selected.count; i++)
        if (deserves_timing(search, selected.items[i], schedule, round))
            selected.items[count++] = selected.items[i];
    selected.count = count;
    return selected;
}

/* Builds and verifies the contenders that have no op, such as those from an earlier search. */
static void rebuild(struct search *search, const struct trials *contenders)
{
    for (size_t i = 0; i < contenders->count; i++)
        build_start(search, contenders->items[i]);
    for (size_t i = 0; i < contenders->count; i++)
        if (!contenders->items[i]->op && build_trial(search, contenders->items[i]))
            verify_trial_and_time(search, contenders->items[i]);
    verify_trial_confirm(search);
}

static void run_round(struct search *search, const struct trials *contenders, int round,
                      struct repeats repeats)
{
    struct timing timing;
    struct error error;

    gpu_lock_take(search);
    phases_enter(PHASE_TIMING);
    progress_step(search, NULL, 0);
    time_trial_check_noise(search, NULL);
    /* After a move to other buffers, one discarded sample warms them up. */
    if (test_buffers_move(&search->buffers, round) && contenders->items[0]->op)
        time_trial_sample(search, contenders->items[0], 2, &timing, &error);
    for (size_t i = 0; i < contenders->count; i++) {
        /* Each round starts with another trial, so that no trial is always the first. */
        struct trial *trial = contenders->items[(i + (size_t)round) % contenders->count];
        if (!trial->op)
            continue;
        int wanted = trial_family(trial)->is_extra ? repeats.of_extra : repeats.of_others;
        int affordable = timing_repeats(trial->time_us / HOPELESS_FACTOR);
        if (!time_trial_sample(search, trial, MIN(wanted, affordable), &timing, &error)) {
            progress_settle_failure(search, trial, &error);
            continue;
        }
        if (!trial->is_retimed)
            trial->timing_count = 0;
        trial->is_retimed = true;
        trial_add_timing(trial, timing.device_us);
    }
    test_buffers_move(&search->buffers, -1);
}

void retime_contenders(struct search *search)
{
    verify_trial_confirm(search);
    struct repeats repeats = {repeats_for(search, true), repeats_for(search, false)};
    bool has_contenders = true;

    for (int round = 0; has_contenders; round++) {
        struct trials contenders = select_for_round(search, round);
        has_contenders = contenders.count > 0;
        if (has_contenders) {
            rebuild(search, &contenders);
            run_round(search, &contenders, round, repeats);
        }
        free(contenders.items);
    }
}
