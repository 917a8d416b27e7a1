/* pretuned: sets up its parts, runs the loop, and stops them on a signal. */
#include <signal.h>
#include <stdio.h>
#include <sysexits.h>
#include <uv.h>

#include "daemon/cache/counts.h"
#include "daemon/cache/errata.h"
#include "daemon/cache/import.h"
#include "daemon/cache/store.h"
#include "daemon/linger.h"
#include "daemon/log.h"
#include "daemon/places.h"
#include "daemon/schedule/inventory.h"
#include "daemon/schedule/scheduler.h"
#include "daemon/serve/listener.h"
#include "daemon/serve/target.h"
#include "daemon/settings.h"
#include "daemon/tier/tier.h"

#define EXIT_USAGE 2

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    uv_stop(handle->loop);
}

static void watch_signals(void)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    static uv_signal_t handles[COUNT_OF(numbers)];

    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(uv_default_loop(), &handles[i]);
        uv_signal_start(&handles[i], on_signal, numbers[i]);
    }
}

static bool configure(struct error *error)
{
    if (!settings_read_files(error))
        return false;
    if (!settings.socket_path)
        settings.socket_path = places_default_socket(error);
    if (settings.socket_path && !settings.db_path)
        settings.db_path = places_default_db(settings.linger_ms > 0, error);
    return settings.socket_path && settings.db_path && target_choose_libraries(error) &&
           (!settings.errata_path || errata_load(settings.errata_path, error)) &&
           (!settings.profile_path || inventory_use_profile(settings.profile_path, error));
}

/* Two jobs of one user may each have a daemon on the node, and a database has one writer. */
static bool claim_db(struct error *error)
{
    places_warn_of_network(settings.db_path);
    if (places_claim(settings.db_path, "database", error))
        return true;
    settings.db_path = settings.linger_ms ? places_claim_spare_db(settings.db_path, error) : NULL;
    return settings.db_path;
}

static bool start(struct error *error)
{
    if (!places_claim(settings.socket_path, "socket", error) || !claim_db(error) ||
        !store_open(settings.db_path, error) ||
        !import_at_start(settings.bundles.items, settings.bundles.count, error))
        return false;
    if (settings.linger_ms)
        linger_start(settings.linger_ms);
    inventory_recall();
    counts_start();
    tier_start();
    return listener_start(settings.socket_path, error);
}

static void stop(void)
{
    listener_stop();
    scheduler_stop();
    tier_stop();
    counts_flush();
    store_close();
}

int main(int argc, char **argv)
{
    struct error error;

    if (!settings_parse(argc, argv, &error)) {
        fprintf(stderr, "pretuned: %s; see pretuned --help\n", error.message);
        return EXIT_USAGE;
    }
    if (!configure(&error)) {
        log_error("%s", error.message);
        return EX_CONFIG;
    }
    watch_signals();
    if (!start(&error)) {
        log_error("%s", error.message);
        return error.status == STATUS_INVALID ? EX_CONFIG : 1;
    }
    log_info("listening on %s, with the database %s", settings.socket_path, settings.db_path);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    stop();
    log_info("stopped");
    return 0;
}
