#include "daemon/schedule/gpus/occupancy_monitor.h"

#include <sys/param.h>

#include "daemon/base/channel.h"
#include "daemon/schedule/workers/process.h"
#include "proto/base/clock.h"
#include "proto/wire/worker_link.h"

#define VALID_MS 500
#define LONGEST_PAUSE_MS 8000 /* between polls of a GPU that stays taken */
#define IN_FLIGHT_MS 250      /* a report may count a worker that ended this long ago */

/* In a container NVML lists no process from outside, but the utilization still shows their load. It
 * also shows our own load for a while after that has ended. */
#define BUSY_PERCENT 10
#define TRAILING_MS 1500

void occupancy_monitor_init(struct occupancy_monitor *monitor, const struct device *device,
                            void (*on_change)(void))
{
    *monitor = (struct occupancy_monitor){device, on_change, .pause_ms = VALID_MS};
    uv_timer_init(uv_default_loop(), &monitor->timer);
}

void occupancy_monitor_worker_started(struct occupancy_monitor *monitor)
{
    monitor->workers++;
}

void occupancy_monitor_worker_ended(struct occupancy_monitor *monitor)
{
    int64_t now_ms = clock_ms();

    monitor->workers--;
    monitor->is_watching &= monitor->workers > 0;
    monitor->just_left = 1 + (now_ms - monitor->left_ms < IN_FLIGHT_MS ? monitor->just_left : 0);
    monitor->left_ms = now_ms;
}

/* Processes are counted and not identified, since NVML's pids may be of another namespace. `own` is
 * the number of our workers that have a context. */
static void take(struct occupancy_monitor *monitor, const Pretune__Occupancy *occupancy, size_t own)
{
    int64_t now_ms = clock_ms();
    size_t leaving = now_ms - monitor->left_ms < IN_FLIGHT_MS ? monitor->just_left : 0;

    monitor->has_report = true;
    monitor->known = occupancy->known;
    monitor->exclusive = occupancy->exclusive;
    if (occupancy->processes > own && occupancy->processes <= own + leaving) {
        monitor->taken = true;
        monitor->valid_until_ms = monitor->left_ms + IN_FLIGHT_MS;
    } else {
        monitor->others = occupancy->processes > own;
        monitor->taken = monitor->others || (occupancy->utilization >= BUSY_PERCENT &&
                                             now_ms - monitor->worked_ms > TRAILING_MS);
        monitor->pause_ms = monitor->taken ? monitor->pause_ms : VALID_MS;
        monitor->valid_until_ms = now_ms + monitor->pause_ms;
    }
    monitor->on_change();
}

void occupancy_monitor_take(struct occupancy_monitor *monitor, const Pretune__Occupancy *occupancy,
                            bool has_context)
{
    if (has_context)
        monitor->worked_ms = clock_ms();
    take(monitor, occupancy, monitor->workers - !has_context);
}

void occupancy_monitor_note_job(struct occupancy_monitor *monitor, bool noisy)
{
    monitor->worked_ms = clock_ms();
    if (noisy)
        monitor->noisy_until_ms = monitor->worked_ms + TRAILING_MS + 1;
}

static void on_poller_report(void *context, const Pretune__Report *report)
{
    struct occupancy_monitor *monitor = context;

    if (report->body_case == PRETUNE__REPORT__BODY_OCCUPANCY) {
        if (!monitor->poller_has_reported)
            monitor->pause_ms = MIN(monitor->pause_ms * 5 / 4, LONGEST_PAUSE_MS);
        monitor->poller_has_reported = true;
        take(monitor, report->occupancy, monitor->workers);
    }
    if (!monitor->is_watching || !monitor->known)
        process_kill(monitor->poller, "has looked");
}

static void start_poller(struct occupancy_monitor *monitor);

/* If the poller failed, the GPU counts as vacant. A job's worker will then fail too, and say
 * why. */
static void on_poller_end(void *context, const struct process_end *end)
{
    struct occupancy_monitor *monitor = context;

    monitor->poller = NULL;
    if (!monitor->poller_has_reported)
        take(monitor, &(Pretune__Occupancy)PRETUNE__OCCUPANCY__INIT, 0);
    /* The watch began while this poller was being killed. */
    if (monitor->is_watching && monitor->known && !end->by_itself)
        start_poller(monitor);
    monitor->on_change();
}

static void start_poller(struct occupancy_monitor *monitor)
{
    static const char *const arguments[] = {WORKER_OCCUPANCY_FLAG, NULL};
    struct error ignored;

    if (monitor->poller)
        return;
    monitor->poller_has_reported = false;
    monitor->poller = process_start(
        arguments, inventory_cuda_name(monitor->device),
        (struct process_owner){on_poller_report, on_poller_end, monitor, .uncounted = true},
        &ignored);
}

void occupancy_monitor_watch(struct occupancy_monitor *monitor)
{
    monitor->is_watching = monitor->known && monitor->workers > 0;
    if (monitor->is_watching)
        start_poller(monitor);
}

void occupancy_monitor_invalidate(struct occupancy_monitor *monitor)
{
    monitor->pause_ms = VALID_MS;
    monitor->valid_until_ms = 0;
}

static void on_timer(uv_timer_t *timer)
{
    CONTAINER_OF(timer, struct occupancy_monitor, timer)->on_change();
}

static enum vacancy taken_until(struct occupancy_monitor *monitor, int64_t wait_ms)
{
    uv_timer_start(&monitor->timer, on_timer, (uint64_t)wait_ms + 1, 0);
    return VACANCY_TAKEN;
}

enum vacancy occupancy_monitor_vacancy(struct occupancy_monitor *monitor)
{
    int64_t now_ms = clock_ms();

    if (monitor->device->profile_json)
        return VACANCY_VACANT;
    if (now_ms < monitor->noisy_until_ms)
        return taken_until(monitor, monitor->noisy_until_ms - now_ms);
    if (now_ms < monitor->valid_until_ms)
        return monitor->taken ? taken_until(monitor, monitor->valid_until_ms - now_ms)
                              : VACANCY_VACANT;
    start_poller(monitor);
    return !monitor->poller ? VACANCY_VACANT : monitor->taken ? VACANCY_TAKEN : VACANCY_UNKNOWN;
}
