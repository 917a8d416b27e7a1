#include "daemon/worker/search/time_trial.h"

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/search/gpu_lock.h"
#include "daemon/worker/search/progress.h"
#include "proto/base/clock.h"

/* If launches in a row are each slower than a single one by this factor, something has disturbed
 * them. */
#define DISTURBED_FACTOR 1.3

/* Once a job has waited this long in total for the GPU's clock, it measures at any clock. */
#define MAX_THROTTLED_US 1.5e6

#define NOISE_CHECK_NS 3000000 /* longer than a time slice */
#define NOISE_PAUSE_US 10000   /* the least time between two checks */
#define LATE_US 400 /* a sample that ends this late may have waited for another process */

/* Other workers take a time slice now and then to load a kernel. If NVML shows no other program,
 * this many checks in a row must find noise before the search believes in one. */
#define CHECKS_FOR_UNSEEN 4

/* If another program may be on the GPU, a leader whose timings spread more than this counts as
 * noise. */
#define NOISY_SPREAD 0.03

/* Work that comes in bursts may fall between a job's checks. So noise that the process found this
 * recently, in an earlier job, counts too. */
#define NOISE_MEMORY_US 1e6
static double last_noise_us = -NOISE_MEMORY_US;

/* NVML knows which processes have a context, but not which are busy. A GPU runs one process at a
 * time, though, so a kernel that watches the timer sees the time slices of the others. */
static bool finds_noise(struct search *search)
{
    struct gpu_session *session = &search->worker->session;
    struct lost_time_arguments arguments = {NOISE_CHECK_NS, session->counters};
    uint64_t lost_ns = 0;
    struct error error;

    gpu_session_run(session, "measure_lost_time", 1, &arguments);
    gpu_session_read(session, &lost_ns, session->counters, sizeof lost_ns);
    if (!gpu_session_wait(session, &error))
        daemon_link_report_error(&error);
    return lost_ns > 0;
}

void time_trial_check_noise(struct search *search, const struct timing *timing)
{
    bool has_reason = timing ? timing->late_us > LATE_US : search->noise.others;
    int needed = search->noise.others ? 1 : CHECKS_FOR_UNSEEN;

    if (!has_reason || search->noise.found ||
        clock_us() - search->noise.checked_us < NOISE_PAUSE_US)
        return;
    while (needed > 0 && finds_noise(search))
        needed--;
    search->noise.found = needed == 0;
    search->noise.checked_us = clock_us();
    if (search->noise.found)
        last_noise_us = search->noise.checked_us;
}

bool time_trial_was_noisy(const struct search *search)
{
    const struct trial *best = search_leader(search);

    return search->noise.found ||
           (search->noise.others && (clock_us() - last_noise_us < NOISE_MEMORY_US ||
                                     (best && best->spread > NOISY_SPREAD)));
}

bool time_trial_first_run(struct search *search, struct trial *trial, struct timing *timing,
                          struct error *error)
{
    return gpu_lock_take_for_run(search, trial, trial->op, PHASE_TIMING, error) &&
           progress_check_run(timing_run_first(&search->buffers, trial->op, timing, error), error);
}

static uint32_t read_clock(void *context)
{
    struct gpu_session *session = context;
    struct error error;

    if (!timing_read_clock(session, &error))
        daemon_link_report_error(&error);
    return session->gate->clock_mhz;
}

/* Returns true if the last sample ran at a lowered clock, and has to be taken again. A quick search
 * never waits: that would double its timing, which is too brief to gain from it. */
static bool wait_if_throttled(struct search *search)
{
    struct worker *worker = search->worker;
    double start_us = clock_us();

    if (!throttle_is_slow(&worker->throttle, worker->session.gate->clock_mhz) ||
        search->job->effort != EFFORT_EXHAUSTIVE || search->noise.found ||
        search->throttled_us > MAX_THROTTLED_US)
        return false;
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    throttle_wait(&worker->throttle, read_clock, &worker->session);
    search->throttled_us += clock_us() - start_us;
    return true;
}

bool time_trial_sample(struct search *search, struct trial *trial, int repeats,
                       struct timing *timing, struct error *error)
{
    do {
        if (!gpu_lock_take_for_run(search, trial, trial->op, PHASE_TIMING, error) ||
            !progress_check_run(
                timing_run_queued(&search->buffers, trial->op, repeats, timing, error), error))
            return false;
    } while (wait_if_throttled(search));
    /* A compile thread that loads a kernel can delay the launches, so take the sample again. */
    if (timing->gate_expired && search->builds_started > 0 &&
        !progress_check_run(timing_run_queued(&search->buffers, trial->op, repeats, timing, error),
                            error))
        return false;
    if (trial->host_us == 0 || timing->host_us / repeats < trial->host_us)
        trial->host_us = timing->host_us / repeats;
    time_trial_check_noise(search, timing);
    return true;
}

bool time_trial_initial(struct search *search, struct trial *trial, struct timing *timing,
                        struct error *error)
{
    const struct trial *best = search_leader_for(search, trial);

    if (!time_trial_sample(search, trial, 1, timing, error))
        return false;
    double alone_us = timing->device_us;
    int repeats = timing_repeats(alone_us);
    search->gpu_time_us += alone_us;
    if (repeats > 1 && (!best || alone_us < HOPELESS_FACTOR * best->time_us + 5) &&
        !time_trial_sample(search, trial, repeats, timing, error))
        return false;
    if (timing->device_us > DISTURBED_FACTOR * alone_us)
        timing->device_us = alone_us;
    return true;
}
