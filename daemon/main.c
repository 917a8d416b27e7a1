/* This is the main program of pretuned. It reads the settings, starts the daemon's modules in the
 * order in which they need each other, runs libuv's default loop, and stops the modules again.
 *
 * "The loop" in the daemon's comments is that loop, on the main thread. Nearly all of the daemon
 * runs there. The database's work runs on the threads of daemon/db/db_tasks.h, and all work on a
 * GPU in worker processes.
 *
 * SIGHUP reloads the settings. SIGTERM and SIGINT stop the daemon, and so does being idle for
 * linger-ms. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/apply_settings.h"
#include "daemon/base/daemon_locks.h"
#include "daemon/base/log.h"
#include "daemon/cache/counts.h"
#include "daemon/cache/damage_removal.h"
#include "daemon/cache/eviction.h"
#include "daemon/cache/import.h"
#include "daemon/cache/index.h"
#include "daemon/cache/numbered_databases.h"
#include "daemon/check_config.h"
#include "daemon/db/db_tasks.h"
#include "daemon/db/peers/notices.h"
#include "daemon/schedule/backlog/backlog_jobs.h"
#include "daemon/schedule/backlog/backlog_queue.h"
#include "daemon/schedule/gpus/inventory.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "daemon/serve/listener.h"
#include "daemon/serve/requests/library_folders.h"
#include "daemon/serve/socket/connection.h"
#include "daemon/serve/socket/connection_limits.h"
#include "daemon/settings/default_paths.h"
#include "daemon/settings/invocation.h"
#include "daemon/settings/settings.h"
#include "daemon/systemd.h"
#include "daemon/tier/tier.h"

#define EXIT_USAGE 2
#define SERVING "Serving"

static const char *passed_socket; /* the path of the socket that systemd has passed, or NULL */

/* The loop also runs while the daemon starts and stops. A signal that arrives then is noted. */
static bool is_serving;
static bool reload_is_pending;
static bool stop_is_pending;

/* ---- Signals ---- */

static void reload(void)
{
    struct error error;

    systemd_reloading();
    if (apply_settings_again(&error)) {
        systemd_ready(SERVING);
        return;
    }
    error_set(&error, STATUS_INVALID, "cannot reload, so nothing changes: %s", error.message);
    log_error("%s", error.message);
    systemd_ready(error.message);
}

static void on_signal(uv_signal_t *handle, int number)
{
    if (!is_serving)
        *(number == SIGHUP ? &reload_is_pending : &stop_is_pending) = true;
    else if (number == SIGHUP)
        reload();
    else
        uv_stop(handle->loop);
}

static void watch_signal(int number)
{
    static uv_signal_t handles[NSIG];

    uv_signal_init(uv_default_loop(), &handles[number]);
    uv_signal_start(&handles[number], on_signal, number);
}

/* ---- Stopping when idle, for linger-ms ---- */

static uv_timer_t idle_timer;

static bool is_busy(void)
{
    return connection_first() || scheduler_has_jobs();
}

static void on_idle_timeout(uv_timer_t *timer)
{
    if (!is_busy())
        uv_stop(timer->loop);
}

/* Runs before each poll of the loop, so that the timer runs only while the daemon is idle. */
static void update_idle_timer(uv_prepare_t *handle)
{
    (void)handle;
    if (is_busy())
        uv_timer_stop(&idle_timer);
    else if (!uv_is_active((uv_handle_t *)&idle_timer))
        uv_timer_start(&idle_timer, on_idle_timeout, settings.linger_ms, 0);
}

static void watch_idleness(void)
{
    static uv_prepare_t before_polling;

    uv_timer_init(uv_default_loop(), &idle_timer);
    uv_prepare_init(uv_default_loop(), &before_polling);
    uv_prepare_start(&before_polling, update_idle_timer);
}

/* ---- Starting, serving and stopping ---- */

static bool configure(struct error *error)
{
    if (!systemd_take_socket(&passed_socket, error))
        return false;
    watch_signal(SIGHUP);
    invocation.is_activated = passed_socket;
    if (!invocation_read_variables(error) || !apply_settings_at_start(error))
        return false;
    if (invocation.is_passive)
        settings.tier.address = NULL;
    return true;
}

static bool prepare_paths(struct error *error)
{
    if (invocation.is_passive && access(settings.db_path, F_OK) != 0)
        return fail(error, STATUS_INVALID, "cannot open the database %s: %m", settings.db_path);
    if (passed_socket && strcmp(passed_socket, settings.socket_path) != 0) {
        log_info("systemd's socket takes the place of %s", settings.socket_path);
        settings.socket_path = passed_socket;
    }
    return (passed_socket || default_paths_make_folder(settings.socket_path, error)) &&
           default_paths_make_folder(settings.db_path, error);
}

static bool open_db_at(const char *given, struct error *error)
{
    daemon_locks_warn_of_network(given);
    const char *path = daemon_locks_claim_db(given, error);
    if (!path ||
        !db_tasks_open(path, daemon_locks_db_is_marked(path),
                       (struct db_watcher){eviction_note_size, notices_assume_any_change}, error))
        return false;
    daemon_locks_mark_db(path);
    settings.db_path = given;
    notices_start((struct notice_watcher){index_invalidate, index_invalidate_all,
                                          backlog_jobs_note_change, library_folders_reload});
    if (!invocation.is_passive)
        numbered_databases_start(given);
    return true;
}

/* Several nodes of a cluster may reach one database over a network, but only one host can use it.
 * On the other hosts, a daemon that ends when idle falls back to a local database. */
static bool open_db(struct error *error)
{
    if (open_db_at(settings.db_path, error))
        return true;
    if (error->status != STATUS_DENIED || !settings.linger_ms)
        return false;
    log_warning("%s; the jobs on this host use %s", error->message, default_paths_local_db());
    return default_paths_make_folder(default_paths_local_db(), error) &&
           open_db_at(default_paths_local_db(), error);
}

/* Starts what the daemon does without a request. A passive daemon stops it before it has done
 * anything, but still needs the figures that these modules keep. */
static void start_own_work(void)
{
    eviction_start();
    tier_start();
    backlog_jobs_start();
    if (invocation.is_passive) {
        eviction_stop();
        backlog_jobs_stop();
        db_tasks_drain();
    }
}

/* A socket from systemd gets no lock, since the daemon may not write in its folder. */
static bool start(struct error *error)
{
    if ((!passed_socket && !daemon_locks_claim_socket(settings.socket_path, error)) ||
        !open_db(error))
        return false;
    damage_removal_check_lifts();
    if (!invocation.is_passive &&
        !import_at_start(settings.bundles.items, settings.bundles.count, error))
        return false;
    inventory_recall();
    library_folders_reload();
    db_tasks_drain();
    damage_removal_start();
    connection_limits_start();
    if (settings.linger_ms)
        watch_idleness();
    counts_start();
    start_own_work();
    return passed_socket ? listener_adopt(SD_LISTEN_FDS_START, error)
                         : listener_start(settings.socket_path, error);
}

static void serve(void)
{
    log_info("listening on %s, with the database %s", settings.socket_path, settings.db_path);
    systemd_ready(SERVING);
    if (reload_is_pending)
        reload();
    is_serving = true;
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    is_serving = false;
}

static void stop(void)
{
    systemd_stopping();
    listener_stop();
    backlog_jobs_stop();
    scheduler_stop();
    tier_stop();
    eviction_stop();
    numbered_databases_stop();
    counts_flush();
    backlog_queue_flush();
    db_tasks_close();
    log_info("stopped");
}

int main(int argc, char **argv)
{
    struct error error;

    if (!invocation_read_flags(argc, argv, &error)) {
        fprintf(stderr, "pretuned: %s; see pretuned --help\n", error.message);
        return EXIT_USAGE;
    }
    if (!configure(&error) || !(invocation.checks_config ? check_config : prepare_paths)(&error)) {
        log_error("%s", error.message);
        return EX_CONFIG;
    }
    if (invocation.checks_config)
        return 0;
    signal(SIGPIPE, SIG_IGN);
    watch_signal(SIGTERM);
    watch_signal(SIGINT);
    if (!start(&error)) {
        log_error("%s", error.message);
        return error.status == STATUS_INVALID ? EX_CONFIG : 1;
    }
    if (!stop_is_pending)
        serve();
    stop();
    return 0;
}
