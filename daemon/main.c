/* pretuned: sets up its parts, runs the loop, and reloads or stops them on a signal. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>
#include <uv.h>

#include "daemon/apply_settings.h"
#include "daemon/base/log.h"
#include "daemon/cache/counts.h"
#include "daemon/cache/damage_removal.h"
#include "daemon/cache/eviction.h"
#include "daemon/cache/import.h"
#include "daemon/cache/numbered_databases.h"
#include "daemon/check_config.h"
#include "daemon/db/db_tasks.h"
#include "daemon/db/peers/notices.h"
#include "daemon/linger.h"
#include "daemon/schedule/backlog/backlog_jobs.h"
#include "daemon/schedule/backlog/backlog_queue.h"
#include "daemon/schedule/gpus/inventory.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "daemon/serve/requests/library_folders.h"
#include "daemon/serve/socket/connection_limits.h"
#include "daemon/serve/socket/listener.h"
#include "daemon/settings/default_paths.h"
#include "daemon/settings/invocation.h"
#include "daemon/settings/settings.h"
#include "daemon/systemd.h"
#include "daemon/tier/tier.h"

#define EXIT_USAGE 2
#define SERVING "Serving"

static struct passed_socket passed;

/* The loop also runs while the daemon starts and stops, and a signal then has to wait. */
static bool is_serving;
static bool wants_reload;
static bool wants_stop;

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
        *(number == SIGHUP ? &wants_reload : &wants_stop) = true;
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

static bool configure(struct error *error)
{
    if (!systemd_take_socket(&passed, error))
        return false;
    watch_signal(SIGHUP);
    invocation.is_activated = passed.path;
    return invocation_read_variables(error) && apply_settings_at_start(error);
}

static bool find_places(struct error *error)
{
    if (passed.path && strcmp(passed.path, settings.socket_path) != 0) {
        log_info("systemd's socket takes the place of %s", settings.socket_path);
        settings.socket_path = passed.path;
    }
    return (passed.path || daemon_files_make_default_folder(settings.socket_path, error)) &&
           daemon_files_make_default_folder(settings.db_path, error);
}

static bool open_db_at(const char *given, struct error *error)
{
    daemon_files_warn_of_network(given);
    if (!daemon_files_claim_db(given, error))
        return false;
    const char *path = daemon_files_resolve(given);
    if (!db_tasks_open(path, daemon_files_knows_db(path),
                       (struct db_watcher){eviction_note_size, notices_assume_any_change}, error))
        return false;
    daemon_files_mark_db(path);
    settings.db_path = given;
    notices_start((struct notice_watcher){index_outdate, index_outdate_all,
                                          backlog_jobs_note_change, library_folders_review});
    numbered_databases_start(given);
    return true;
}

/* A job's other nodes may reach the same file over a network, and only one host can use it. */
static bool open_db(struct error *error)
{
    if (open_db_at(settings.db_path, error))
        return true;
    if (error->status != STATUS_DENIED || !settings.linger_ms)
        return false;
    log_warning("%s; the jobs on this host use %s", error->message, daemon_files_local_db());
    return daemon_files_make_default_folder(daemon_files_local_db(), error) &&
           open_db_at(daemon_files_local_db(), error);
}

/* The folder of systemd's socket is not the daemon's to write a lock in. */
static bool start(struct error *error)
{
    if ((!passed.path && !daemon_files_claim_socket(settings.socket_path, error)) ||
        !open_db(error) || !import_at_start(settings.bundles.items, settings.bundles.count, error))
        return false;
    inventory_recall();
    library_folders_review();
    db_tasks_drain();
    damage_removal_start();
    eviction_start();
    connection_limits_start();
    if (settings.linger_ms)
        linger_start(settings.linger_ms);
    counts_start();
    tier_start();
    backlog_jobs_start();
    return passed.path ? listener_adopt(passed.fd, error)
                       : listener_start(settings.socket_path, error);
}

static void serve(void)
{
    log_info("listening on %s, with the database %s", settings.socket_path, settings.db_path);
    systemd_ready(SERVING);
    if (wants_reload)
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
    if (!configure(&error) || !(invocation.checks_config ? check_config : find_places)(&error)) {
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
    if (!wants_stop)
        serve();
    stop();
    return 0;
}
