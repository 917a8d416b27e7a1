#include "daemon/systemd.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/un.h>
#include <uv.h>

#include "daemon/base/intern.h"
#include "proto/base/memory.h"

#define KEEP_ALIVES_PER_TIMEOUT 4

static uv_timer_t watchdog_timer;

/* Returns NULL unless `fd` is a listening Unix stream socket with a path. */
static const char *path_of(int fd)
{
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address;

    if (sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) <= 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0 || !*address.sun_path)
        return NULL;
    return intern_take(strndup(address.sun_path, sizeof address.sun_path));
}

bool systemd_take_socket(const char **path, struct error *error)
{
    int count = sd_listen_fds(true);

    if (count == 0)
        return true;
    if (count < 0)
        return fail(error, STATUS_INVALID, "cannot take systemd's socket: %s", strerror(-count));
    *path = path_of(SD_LISTEN_FDS_START);
    return (count == 1 && *path) ||
           fail(error, STATUS_INVALID,
                "the socket unit must have one ListenStream=, which is a path, and Accept=no");
}

static void send_keep_alive(uv_timer_t *timer)
{
    (void)timer;
    sd_notify(false, "WATCHDOG=1");
}

void systemd_ready(const char *status)
{
    uint64_t timeout_us;

    sd_notifyf(false, "READY=1\nSTATUS=%s", status);
    if (watchdog_timer.loop || sd_watchdog_enabled(true, &timeout_us) <= 0)
        return;
    uv_timer_init(uv_default_loop(), &watchdog_timer);
    uv_timer_start(&watchdog_timer, send_keep_alive, 0,
                   MAX(timeout_us / 1000 / KEEP_ALIVES_PER_TIMEOUT, 1));
}

void systemd_reloading(void)
{
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
}

void systemd_stopping(void)
{
    sd_notify(false, "STOPPING=1");
}
