#include "daemon/linger.h"

#include "daemon/schedule/jobs/scheduler.h"
#include "daemon/serve/socket/connection.h"

static uv_prepare_t before_polling;
static uv_timer_t timer;
static uint64_t limit_ms;

static bool is_busy(void)
{
    return connection_any_open() || scheduler_has_jobs();
}

static void on_timer(uv_timer_t *handle)
{
    if (!is_busy())
        uv_stop(handle->loop);
}

static void watch(uv_prepare_t *handle)
{
    (void)handle;
    if (is_busy())
        uv_timer_stop(&timer);
    else if (!uv_is_active((uv_handle_t *)&timer))
        uv_timer_start(&timer, on_timer, limit_ms, 0);
}

void linger_start(uint64_t linger_ms)
{
    limit_ms = linger_ms;
    uv_timer_init(uv_default_loop(), &timer);
    uv_prepare_init(uv_default_loop(), &before_polling);
    uv_prepare_start(&before_polling, watch);
}
