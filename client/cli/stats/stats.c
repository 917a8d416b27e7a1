/* `pretune stats` prints a daemon's statistics as text, as JSON or as Prometheus metrics, once or
 * under --watch again and again. */
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/base/atomic_file.h"
#include "client/cli/base/filter_options.h"
#include "client/cli/base/output.h"
#include "client/cli/stats/commands.h"
#include "client/cli/stats/daemon_stats.h"
#include "client/cli/stats/formats.h"
#include "client/cli/stats/stats_json.h"
#include "proto/wire/message.h"

#define FREQUENT_MISSES 10
#define WATCH_INTERVAL_MS 2000
#define CLEAR_SCREEN "\033[H\033[2J"

struct showing {
    const struct options *options;
    Pretune__StatsRequest asked;
    Pretune__Status failure; /* of the last request, whose metrics are written even if it fails */
};

/* The request is made only here, when the file is open, so that --reset loses no counts to a wrong
 * path. */
static bool write_stats(void *context, FILE *stream, struct error *error)
{
    struct showing *showing = context;
    const struct options *options = showing->options;
    Pretune__Response *response = daemon_stats_fetch(options, showing->asked, error);

    showing->failure = response ? STATUS_OK : error->status;
    if (!response && (!options->prometheus || error->status == STATUS_INVALID))
        return false;
    if (options->prometheus) {
        /* node_exporter runs under an account of its own, and must be able to read the file. */
        struct stat status;
        if (stream != stdout && fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode))
            fchmod(fileno(stream), 0644);
        stats_prometheus_print(stream, response ? response->stats : NULL);
    } else if (options->json) {
        output_json_to(stream, stats_json(response->stats));
    } else {
        if (options->watch && stream == stdout && isatty(STDOUT_FILENO))
            dprintf(STDOUT_FILENO, CLEAR_SCREEN);
        stats_text_print(stream, response->stats);
    }
    message_free(response);
    return true;
}

static bool show(struct showing *showing, struct error *error)
{
    return atomic_file_write(showing->options->output, write_stats, showing, error) &&
           showing->failure == STATUS_OK;
}

/* Shows the statistics until the process is interrupted or its output is closed. It goes on after
 * an error, since the daemon may be restarting. */
static void watch(struct showing *showing)
{
    const struct options *options = showing->options;
    uint32_t interval_ms = options->interval_ms ? options->interval_ms : WATCH_INTERVAL_MS;
    struct error error;

    while (fflush(stdout) == 0) {
        nanosleep(&(struct timespec){interval_ms / 1000, interval_ms % 1000 * 1000000L}, NULL);
        if (!show(showing, &error))
            cli_fail(options, &error);
    }
}

static bool check_options(const struct options *options, struct error *error)
{
    if (options->prometheus && (options->json || options->since || options->reset))
        return fail(
            error, STATUS_INVALID,
            "--prometheus prints running totals, so it takes no --json, --since or --reset");
    if (options->reset && (options->since || options->watch))
        return fail(error, STATUS_INVALID, "--reset takes no --since or --watch");
    if (options->interval_ms && !options->watch)
        return fail(error, STATUS_INVALID, "--interval is for --watch");
    return options->limit <= MAX_FREQUENT_MISSES ||
           fail(error, STATUS_INVALID, "stats names at most %d misses", MAX_FREQUENT_MISSES);
}

int command_stats(const struct options *options)
{
    struct showing showing = {options, PRETUNE__STATS_REQUEST__INIT, STATUS_OK};
    struct filter_options narrowing = {0};
    struct error error;

    showing.asked.filter = &narrowing.filter;
    showing.asked.reset = options->reset;
    showing.asked.frequent_misses = options->prometheus ? 0
                                    : options->limit    ? options->limit
                                                        : FREQUENT_MISSES;
    bool ok = check_options(options, &error) &&
              filter_options_resolve(&narrowing, options, &error) && show(&showing, &error);
    if (ok && options->watch)
        watch(&showing);
    if (ok && options->reset && !options->json)
        fputs("pretune: these counts are now 0; the entries stay\n", stderr);
    filter_options_free(&narrowing);
    return ok ? EXIT_DONE : cli_fail(options, &error);
}
