/* This file handles the requests with which a program says that it is coming to some GPUs, is on
 * them, or has left. A program that is coming gets its response once our workers have left its
 * GPUs. One that has left gets it once the misses that it sent are stored. A timer on the loop
 * polls for both, up to a deadline. */
#include "daemon/serve/requests/handlers.h"

#include "daemon/schedule/backlog/backlog_queue.h"
#include "daemon/schedule/jobs/supervisor.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

#define CHECK_INTERVAL_MS 2
#define LONGEST_VACATING_MS 400 /* a program is held up no longer, whatever its GPU still holds */
#define LONGEST_STORING_MS 1500

/* A request whose response waits until a check has passed. */
struct presence_request {
    struct exchange exchange;
    uv_timer_t timer;
    int64_t deadline_ms;
};

static void check(uv_timer_t *timer);

/* Even a worker that waits for a client's next job holds most of a gigabyte. */
static void retire_idle_workers(const struct presence *presence)
{
    for (struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue; gpu_queue = gpu_queue->next)
        if (presence_names(presence, &gpu_queue->device) && !gpu_queue->device.without_context)
            supervisor_retire_idle(gpu_queue, false);
}

void presence_request_begin(struct connection *connection, Pretune__Request *request)
{
    Pretune__Stage stage = request->presence->stage;
    bool is_starting = stage == PRETUNE__STAGE__STARTING;

    presence_take(&connection->presence, request->presence);
    if (stage == PRETUNE__STAGE__RUNNING) {
        message_free(request);
        return;
    }
    if (is_starting)
        retire_idle_workers(&connection->presence);
    else
        connection_read_all();

    struct presence_request *waiting = NEW(struct presence_request);
    exchange_begin(&waiting->exchange, connection, request);
    waiting->deadline_ms = clock_ms() + (is_starting ? LONGEST_VACATING_MS : LONGEST_STORING_MS);
    uv_timer_init(uv_default_loop(), &waiting->timer);
    uv_timer_start(&waiting->timer, check, CHECK_INTERVAL_MS, CHECK_INTERVAL_MS);
}

static bool are_workers_gone(const struct connection *connection)
{
    for (const struct gpu_queue *gpu_queue = gpu_queue_first(); connection && gpu_queue;
         gpu_queue = gpu_queue->next)
        if (presence_names(&connection->presence, &gpu_queue->device) &&
            !gpu_queue->device.without_context && supervisor_is_vacating(gpu_queue))
            return false;
    return true;
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct presence_request, timer));
}

static void check(uv_timer_t *timer)
{
    struct presence_request *waiting = CONTAINER_OF(timer, struct presence_request, timer);
    Pretune__Response response = PRETUNE__RESPONSE__INIT;
    bool is_done = waiting->exchange.request->presence->stage == PRETUNE__STAGE__STARTING
                       ? are_workers_gone(waiting->exchange.connection)
                       : !exchange_any_silent() && backlog_queue_is_written();

    if (!is_done && clock_ms() < waiting->deadline_ms)
        return;
    exchange_respond(&waiting->exchange, &response);
    exchange_end(&waiting->exchange);
    uv_close((uv_handle_t *)timer, on_closed);
}
