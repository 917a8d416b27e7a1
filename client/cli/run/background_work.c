#include "client/cli/run/background_work.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "client/cli/base/progress_bar.h"
#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/base/paths.h"
#include "proto/wire/message.h"

#define PROGRAM_TIME_DIVISOR 20 /* the wait's limit is the program's time over this */
#define LEAST_MS 10000
#define MOST_MS 60000
#define POLL_MS 100
/* The wait ends when jobs have been held for a vacant GPU this long. That is longer than the
 * program's own load still shows after its end. */
#define HELD_MS 3000

static void tell_stage(pretune_client *daemon, Pretune__PresenceRequest *body)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct error ignored;

    request.body_case = PRETUNE__REQUEST__BODY_PRESENCE;
    request.presence = body;
    if (daemon)
        message_free(
            client_exchange(daemon, &request, clock_ms() + daemon->timeout_ms, NULL, &ignored));
}

void background_work_pause(pretune_client *daemon)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    Pretune__PresenceRequest body = PRETUNE__PRESENCE_REQUEST__INIT;
    char names[MAX_DEVICES][64];
    char *devices[MAX_DEVICES];

    body.stage = PRETUNE__STAGE__STARTING;
    body.devices = devices;
    for (unsigned i = 0;
         visible && i < MAX_DEVICES && device_name_at(visible, i, names[i], sizeof names[i]); i++)
        devices[body.n_devices++] = names[i];
    if (!visible || body.n_devices > 0)
        tell_stage(daemon, &body);
}

void background_work_resume(pretune_client *daemon)
{
    tell_stage(daemon, &(Pretune__PresenceRequest)PRETUNE__PRESENCE_REQUEST__INIT);
}

bool background_work_is_ended_by(int signal_number)
{
    return signal_number == SIGINT || signal_number == SIGTERM || signal_number == SIGHUP ||
           signal_number == SIGQUIT;
}

/* Returns how many quick searches the backlog has, or 0 if the daemon does not say. `is_held` says
 * whether jobs wait for a vacant GPU. */
static uint64_t count_left(pretune_client *daemon, bool *is_held)
{
    Pretune__StatsRequest body = PRETUNE__STATS_REQUEST__INIT;
    Pretune__Filter filter = PRETUNE__FILTER__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct error ignored;

    /* No GPU has this name, which spares the daemon the counting of its entries. */
    filter.gpu = "-";
    filter.whole_gpu = true;
    body.filter = &filter;
    request.body_case = PRETUNE__REQUEST__BODY_STATS;
    request.stats = &body;
    Pretune__Response *response =
        client_call(daemon, &request, PRETUNE__RESPONSE__BODY_STATS, &ignored);
    uint64_t left = response && response->stats->backlog ? response->stats->backlog->quick : 0;
    *is_held = response && response->stats->jobs_held > 0;
    message_free(response);
    return left;
}

/* Waits up to `wait_ms` for a signal that ends the wait. Other signals are dropped. */
static bool is_interrupted(int signals, int wait_ms)
{
    struct signalfd_siginfo info;

    while (poll(&(struct pollfd){signals, POLLIN, 0}, 1, wait_ms) > 0 &&
           read(signals, &info, sizeof info) == sizeof info)
        if (background_work_is_ended_by((int)info.ssi_signo))
            return true;
    return false;
}

void background_work_await(pretune_client *daemon, int64_t program_ms, int signals, bool quiet)
{
    int64_t limit_ms = MIN(MAX(program_ms / PROGRAM_TIME_DIVISOR, LEAST_MS), MOST_MS);
    int64_t started_ms = clock_ms();
    int64_t worked_ms = started_ms;
    bool is_held;
    uint64_t total = daemon && !is_interrupted(signals, 0) ? count_left(daemon, &is_held) : 0;
    uint64_t left = total;

    if (total == 0)
        return;
    if (!quiet)
        fprintf(stderr,
                "pretune: tuning %" PRIu64 " problem%s for later runs, for up to %" PRId64
                " s; Ctrl-C skips this\n",
                total, total == 1 ? "" : "s", limit_ms / 1000);
    while (left > 0 && clock_ms() - started_ms < limit_ms && clock_ms() - worked_ms < HELD_MS &&
           !is_interrupted(signals, POLL_MS)) {
        uint64_t now_left = count_left(daemon, &is_held);
        left = MIN(now_left, total);
        worked_ms = is_held ? worked_ms : clock_ms();
        if (!quiet)
            progress_bar_draw(total - left, total, (double)(clock_ms() - started_ms) / 1e3);
    }
    if (quiet)
        return;
    progress_bar_erase();
    fprintf(stderr, "pretune: %" PRIu64 " of %" PRIu64 " done in %.1f s\n", total - left, total,
            (double)(clock_ms() - started_ms) / 1e3);
}
