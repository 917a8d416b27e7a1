#include "daemon/schedule/gpus/occupancy_monitor.h"

#include <sys/param.h>

#include "daemon/base/channel.h"
#include "daemon/schedule/workers/process.h"
#include "proto/wire/stream.h"
#include "proto/wire/worker_link.h"

#define VALID_MS 500
#define LONGEST_PAUSE_MS 8000 /* between looks at a GPU that stays taken */
#define IN_FLIGHT_MS 250      /* a report may count a worker that ended this long ago */

/* In a container NVML lists no outsider, and their load still shows. It also trails our own. */
#define BUSY_PERCENT 10
#define TRAILING_MS 1500

void lookout_init(struct lookout *lookout, const struct device *device, void (*on_change)(void))
{
    *lookout = (struct lookout){device, on_change, .pause_ms = VALID_MS};
    uv_timer_init(uv_default_loop(), &lookout->timer);
}

void lookout_worker_started(struct lookout *lookout)
{
    lookout->workers++;
}

void lookout_worker_ended(struct lookout *lookout)
{
    int64_t now_ms = clock_ms();

    lookout->workers--;
    lookout->is_watching &= lookout->workers > 0;
    lookout->just_left = 1 + (now_ms - lookout->left_ms < IN_FLIGHT_MS ? lookout->just_left : 0);
    lookout->left_ms = now_ms;
}

/* Processes are counted, not named: NVML's pids may be of another namespace. */
static void take(struct lookout *lookout, const Pretune__Occupancy *occupancy, size_t own)
{
    int64_t now_ms = clock_ms();
    size_t leaving = now_ms - lookout->left_ms < IN_FLIGHT_MS ? lookout->just_left : 0;

    lookout->has_report = true;
    lookout->known = occupancy->known;
    lookout->exclusive = occupancy->exclusive;
    if (occupancy->processes > own && occupancy->processes <= own + leaving) {
        lookout->taken = true;
        lookout->valid_until_ms = lookout->left_ms + IN_FLIGHT_MS;
    } else {
        lookout->others = occupancy->processes > own;
        lookout->taken = lookout->others || (occupancy->utilization >= BUSY_PERCENT &&
                                             now_ms - lookout->worked_ms > TRAILING_MS);
        lookout->pause_ms = lookout->taken ? lookout->pause_ms : VALID_MS;
        lookout->valid_until_ms = now_ms + lookout->pause_ms;
    }
    lookout->on_change();
}

void lookout_take(struct lookout *lookout, const Pretune__Occupancy *occupancy, bool has_context)
{
    if (has_context)
        lookout->worked_ms = clock_ms();
    take(lookout, occupancy, lookout->workers - !has_context);
}

void lookout_note_job(struct lookout *lookout, bool noisy)
{
    lookout->worked_ms = clock_ms();
    if (noisy)
        lookout->noisy_until_ms = lookout->worked_ms + TRAILING_MS + 1;
}

static void on_look_report(void *context, const Pretune__Report *report)
{
    struct lookout *lookout = context;

    if (report->body_case == PRETUNE__REPORT__BODY_OCCUPANCY) {
        if (!lookout->has_looked)
            lookout->pause_ms = MIN(lookout->pause_ms * 5 / 4, LONGEST_PAUSE_MS);
        lookout->has_looked = true;
        take(lookout, report->occupancy, lookout->workers);
    }
    if (!lookout->is_watching || !lookout->known)
        process_kill(lookout->look, "has looked");
}

static void start_look(struct lookout *lookout);

/* If the look failed, a worker will too, and that says why. */
static void on_look_end(void *context, const struct process_end *end)
{
    struct lookout *lookout = context;

    lookout->look = NULL;
    if (!lookout->has_looked)
        take(lookout, &(Pretune__Occupancy)PRETUNE__OCCUPANCY__INIT, 0);
    /* The watch began while the last look was being ended. */
    if (lookout->is_watching && lookout->known && !end->by_itself)
        start_look(lookout);
    lookout->on_change();
}

static void start_look(struct lookout *lookout)
{
    static const char *const arguments[] = {WORKER_LOOK_FLAG, NULL};
    struct error ignored;

    if (lookout->look)
        return;
    lookout->has_looked = false;
    lookout->look = process_start(
        arguments, inventory_cuda_name(lookout->device),
        (struct process_owner){on_look_report, on_look_end, lookout, .uncounted = true}, &ignored);
}

void lookout_watch(struct lookout *lookout)
{
    lookout->is_watching = lookout->known && lookout->workers > 0;
    if (lookout->is_watching)
        start_look(lookout);
}

void lookout_doubt(struct lookout *lookout)
{
    lookout->pause_ms = VALID_MS;
    lookout->valid_until_ms = 0;
}

static void on_timer(uv_timer_t *timer)
{
    CONTAINER_OF(timer, struct lookout, timer)->on_change();
}

static enum vacancy taken_until(struct lookout *lookout, int64_t wait_ms)
{
    uv_timer_start(&lookout->timer, on_timer, (uint64_t)wait_ms + 1, 0);
    return VACANCY_TAKEN;
}

enum vacancy lookout_vacancy(struct lookout *lookout)
{
    int64_t now_ms = clock_ms();

    if (lookout->device->profile_json)
        return VACANCY_VACANT;
    if (now_ms < lookout->noisy_until_ms)
        return taken_until(lookout, lookout->noisy_until_ms - now_ms);
    if (now_ms < lookout->valid_until_ms)
        return lookout->taken ? taken_until(lookout, lookout->valid_until_ms - now_ms)
                              : VACANCY_VACANT;
    start_look(lookout);
    return !lookout->look ? VACANCY_VACANT : lookout->taken ? VACANCY_TAKEN : VACANCY_UNSEEN;
}
