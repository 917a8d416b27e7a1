/* Noticing other work on the GPU. NVML knows who has a context, and not who is busy. But a GPU runs
 * one process at a time, so a kernel that watches the clock sees the others' time slices. */
#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/search/search_state.h"
#include "proto/base/clock.h"

#define LISTEN_NS 3000000 /* longer than a time slice */
#define PAUSE_US 10000    /* between two listens */
#define LATE_US 400       /* a sample that took this much longer than it ran may have queued */

/* Other workers take a slice now and then to load a kernel. Where NVML shows nobody else, it takes
 * this many listens in a row to believe in a process that it cannot see. */
#define LISTENS_FOR_UNSEEN 4

#define NOISY_SPREAD 0.03

/* Work that comes in bursts may have fallen between this job's listens. */
#define ECHO_US 1e6
static double last_heard_us = -ECHO_US;

static bool hears_others(struct search *search)
{
    struct gpu_session *session = &search->worker->session;
    struct listen_arguments arguments = {LISTEN_NS, session->counters};
    uint64_t lost_ns = 0;
    struct error error;

    gpu_session_run(session, "listen_for_others", 1, &arguments);
    gpu_session_read(session, &lost_ns, session->counters, sizeof lost_ns);
    if (!gpu_session_wait(session, &error))
        daemon_link_report_error(&error);
    return lost_ns > 0;
}

void noise_listen(struct search *search, const struct timing *timing)
{
    bool has_reason = timing ? timing->late_us > LATE_US : search->noise.others;
    int needed = search->noise.others ? 1 : LISTENS_FOR_UNSEEN;

    if (!has_reason || search->noise.heard || clock_us() - search->noise.listened_us < PAUSE_US)
        return;
    while (needed > 0 && hears_others(search))
        needed--;
    search->noise.heard = needed == 0;
    search->noise.listened_us = clock_us();
    if (search->noise.heard)
        last_heard_us = search->noise.listened_us;
}

bool noise_spoiled(const struct search *search)
{
    const struct trial *best = select_fastest(&search->trials, search->job->constraints);

    return search->noise.heard || (search->noise.others && (clock_us() - last_heard_us < ECHO_US ||
                                                            (best && best->spread > NOISY_SPREAD)));
}
