#include "daemon/schedule/gpus/presence.h"

#include <utlist.h>

#include "daemon/schedule/gpus/gpu_queue.h"
#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/wire/stream.h"

/* The presence of a starting program lapses, since it may never use the GPUs that it can see. */
#define STARTING_MS 30000
#define LAPSE_CHECK_MS 1000

static struct presence *presences;
static uv_timer_t lapse_timer;

static void end_lapsed(uv_timer_t *timer)
{
    int64_t now_ms = clock_ms();

    for (struct presence *next, *each = presences; each; each = next) {
        next = each->next;
        if (each->until_ms <= now_ms)
            presence_end(each);
    }
    if (!presences)
        uv_timer_stop(timer);
}

static void add_device(struct presence *presence, const char *name)
{
    for (size_t i = 0; i < presence->device_count; i++)
        if (strcmp(presence->devices[i], name) == 0)
            return;
    if (presence->device_count < MAX_DEVICES)
        APPEND(presence->devices, presence->device_count) =
            must(strndup(name, sizeof((struct device *)0)->alias));
}

void presence_take(struct presence *presence, const Pretune__PresenceRequest *request)
{
    if (request->stage == PRETUNE__STAGE__NO_STAGE) {
        presence_end(presence);
        return;
    }
    if (!presence->until_ms)
        DL_APPEND(presences, presence);
    presence->until_ms =
        request->stage == PRETUNE__STAGE__STARTING ? clock_ms() + STARTING_MS : NO_DEADLINE;
    presence->is_everywhere |= request->n_devices == 0;
    for (size_t i = 0; i < request->n_devices; i++)
        add_device(presence, request->devices[i]);
    if (!lapse_timer.loop)
        uv_timer_init(uv_default_loop(), &lapse_timer);
    if (!uv_is_active((uv_handle_t *)&lapse_timer))
        uv_timer_start(&lapse_timer, end_lapsed, LAPSE_CHECK_MS, LAPSE_CHECK_MS);
    gpu_queue_note_change();
}

void presence_end(struct presence *presence)
{
    if (!presence->until_ms)
        return;
    DL_DELETE(presences, presence);
    for (struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue; gpu_queue = gpu_queue->next)
        if (presence_names(presence, &gpu_queue->device))
            occupancy_monitor_invalidate(&gpu_queue->monitor);
    while (presence->device_count > 0)
        free(presence->devices[--presence->device_count]);
    free(presence->devices);
    *presence = (struct presence){0};
    gpu_queue_note_change();
}

bool presence_names(const struct presence *presence, const struct device *device)
{
    for (size_t i = 0; i < presence->device_count; i++)
        if (inventory_is_named(device, presence->devices[i]))
            return true;
    return presence->is_everywhere;
}

bool presence_covers(const struct device *device)
{
    for (const struct presence *each = presences; each; each = each->next)
        if (presence_names(each, device))
            return true;
    return false;
}
