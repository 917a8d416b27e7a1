#include "daemon/worker/search/prescreen.h"

#include <math.h>

#include "daemon/worker/search/gpu_lock.h"
#include "daemon/worker/search/progress.h"
#include "daemon/worker/search/time_trial.h"
#include "daemon/worker/search/verify_trial.h"

/* One launch alone takes a little longer than each of several in a row. */
#define ALONE_MARGIN 1.2
#define ALONE_SLACK_US 4

/* A guess is verified only if it is this close to its fastest rival, and few rivals are faster. */
#define CLOSE_MARGIN 1.02
#define MAX_FASTER_RIVALS 4

/* Sets trial->prescreen_us. It stops early once the trial is clearly slower than `bar_us`. */
static bool time_roughly(struct search *search, struct trial *trial, double bar_us,
                         struct error *error)
{
    double hopeless_us = ALONE_MARGIN * bar_us + ALONE_SLACK_US;
    struct timing timing;

    if (!time_trial_first_run(search, trial, &timing, error))
        return false;
    trial->prescreen_us = timing.device_us - timing.host_us;
    if (trial->prescreen_us > fmax(LONG_RUN_US, HOPELESS_FACTOR * bar_us))
        return true;
    if (!time_trial_sample(search, trial, 1, &timing, error))
        return false;
    int repeats = timing_repeats(timing.device_us);
    if (repeats > 1 && timing.device_us < hopeless_us &&
        !time_trial_sample(search, trial, repeats, &timing, error))
        return false;
    trial->prescreen_us = timing.device_us;
    return true;
}

/* Counts the trial's rivals that beat its rough time, and sets *bar_us to the time of the fastest
 * rival. A rival is a ranked trial that about the same requests could get. */
static size_t count_faster(const struct search *search, const struct trial *trial, double *bar_us)
{
    size_t count = 0;

    *bar_us = INFINITY;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *other = search->trials.items[i];
        if (other->outcome != OUTCOME_RANKED || !trial_covers_roughly(other, trial))
            continue;
        *bar_us = fmin(*bar_us, other->time_us);
        count += other->time_us < trial->prescreen_us;
    }
    return count;
}

static bool could_win(struct search *search, struct trial *trial)
{
    struct error error;
    double bar_us;

    phases_count_run();
    search->has_unchecked_runs = true;
    count_faster(search, trial, &bar_us);
    if (!time_roughly(search, trial, bar_us, &error)) {
        search->skipped_guess |= progress_failure_is_temporary(search, trial, &error);
        trial->prescreen_us = 0;
        return false;
    }
    return count_faster(search, trial, &bar_us) <= MAX_FASTER_RIVALS &&
           trial->prescreen_us <= CLOSE_MARGIN * bar_us;
}

void prescreen_trial(struct search *search, struct trial *trial)
{
    search->prescreened = trial;
    if (trial->choice.workspace_bytes <= search->job->workspace_cap_bytes &&
        (search->job->careful || could_win(search, trial)))
        verify_trial_and_time(search, trial);
    else
        trial_settle(trial, OUTCOME_REJECTED, "lost its first timing");
    search->prescreened = NULL;
    gpu_lock_yield(search);
}
