#include "daemon/serve/requests/arrival.h"

#include "daemon/schedule/backlog/backlog_queue.h"
#include "daemon/schedule/jobs/supervisor.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

#define CHECK_INTERVAL_MS 2
#define LONGEST_VACATING_MS 400 /* a program is held up no longer, whatever its GPU still holds */
#define LONGEST_STORING_MS 1500

/* A request whose response waits until a check has passed. */
struct arrival {
    struct exchange exchange;
    uv_timer_t timer;
    bool (*is_done)(const struct arrival *arrival);
    int64_t deadline_ms;
};

static bool are_workers_gone(const struct arrival *arrival)
{
    const struct connection *connection = arrival->exchange.connection;

    for (const struct gpu_queue *gpu_queue = gpu_queue_first(); connection && gpu_queue;
         gpu_queue = gpu_queue->next)
        if (presence_names(&connection->presence, &gpu_queue->device) &&
            !gpu_queue->device.without_context && supervisor_is_vacating(gpu_queue))
            return false;
    return true;
}

static bool is_all_stored(const struct arrival *arrival)
{
    (void)arrival;
    return connection_is_all_handled() && backlog_queue_is_written();
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct arrival, timer));
}

static void check(uv_timer_t *timer)
{
    struct arrival *arrival = CONTAINER_OF(timer, struct arrival, timer);
    Pretune__Response response = PRETUNE__RESPONSE__INIT;

    if (!arrival->is_done(arrival) && clock_ms() < arrival->deadline_ms)
        return;
    exchange_respond(&arrival->exchange, &response);
    exchange_end(&arrival->exchange);
    uv_close((uv_handle_t *)timer, on_closed);
}

/* Even a worker that waits for a client's next job holds most of a gigabyte. */
static void retire_idle_workers(const struct presence *presence)
{
    for (struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue; gpu_queue = gpu_queue->next)
        if (presence_names(presence, &gpu_queue->device) && !gpu_queue->device.without_context)
            supervisor_retire_idle(gpu_queue, false);
}

void arrival_begin(struct connection *connection, Pretune__Request *request)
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

    struct arrival *arrival = NEW(struct arrival);
    exchange_begin(&arrival->exchange, connection, request);
    arrival->is_done = is_starting ? are_workers_gone : is_all_stored;
    arrival->deadline_ms = clock_ms() + (is_starting ? LONGEST_VACATING_MS : LONGEST_STORING_MS);
    uv_timer_init(uv_default_loop(), &arrival->timer);
    uv_timer_start(&arrival->timer, check, CHECK_INTERVAL_MS, CHECK_INTERVAL_MS);
}
