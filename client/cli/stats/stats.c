/* pretune stats. */
#include "client/cli/stats/daemon_stats.h"

#include <math.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/base/atomic_file.h"
#include "client/cli/base/filter_options.h"
#include "client/cli/base/output.h"
#include "client/cli/base/time_text.h"
#include "proto/wire/message.h"

#define FREQUENT_MISSES 10
#define WATCH_INTERVAL_MS 2000
#define CLEAR_SCREEN "\033[H\033[2J"

double stats_hit_rate(const Pretune__TypeStats *row)
{
    return row->hits ? (double)row->hits / (double)(row->hits + row->misses) : 0;
}

double stats_gain(const Pretune__TypeStats *row)
{
    return row->compared ? exp(row->log_gains / (double)row->compared) : 0;
}

Pretune__TypeStats stats_total(const Pretune__Stats *stats)
{
    Pretune__TypeStats total = PRETUNE__TYPE_STATS__INIT;

    total.type = "total";
    total.gained_ms = -stats->launch_ms;
    for (size_t i = 0; i < stats->n_types; i++) {
        const Pretune__TypeStats *row = stats->types[i];
        total.entries += row->entries;
        total.hits += row->hits;
        total.misses += row->misses;
        total.plan_hits += row->plan_hits;
        total.jobs += row->jobs;
        total.tuning_ms += row->tuning_ms;
        total.gained_ms += row->gained_ms;
        total.compared += row->compared;
        total.log_gains += row->log_gains;
        total.best_gain = fmax(total.best_gain, row->best_gain);
    }
    return total;
}

Pretune__Response *stats_fetch(const struct options *options, Pretune__StatsRequest asked,
                               struct error *error)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    /* While watching, "5m" stays the last five minutes. */
    if (options->since)
        moment_read(options->since, &asked.since_unix_ms);
    request.body_case = PRETUNE__REQUEST__BODY_STATS;
    request.stats = &asked;
    return cli_call(options, &request, PRETUNE__RESPONSE__BODY_STATS, error);
}

struct showing {
    const struct options *options;
    Pretune__StatsRequest asked;
    Pretune__Status failure; /* of asking, when metrics have been written all the same */
};

/* The file is open by now, so a reset loses nothing to a wrong path. */
static bool write_stats(void *context, FILE *stream, struct error *error)
{
    struct showing *showing = context;
    const struct options *options = showing->options;
    Pretune__Response *response = stats_fetch(options, showing->asked, error);

    showing->failure = response ? STATUS_OK : error->status;
    if (!response && (!options->prometheus || error->status == STATUS_INVALID))
        return false;
    if (options->prometheus) {
        /* node_exporter has an account of its own. */
        struct stat status;
        if (stream != stdout && fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode))
            fchmod(fileno(stream), 0644);
        stats_print_prometheus(stream, response ? response->stats : NULL);
    } else if (options->json) {
        output_json_to(stream, stats_json(response->stats));
    } else {
        if (options->watch && stream == stdout && isatty(STDOUT_FILENO))
            dprintf(STDOUT_FILENO, CLEAR_SCREEN);
        stats_print_text(stream, response->stats);
    }
    message_free(response);
    return true;
}

static bool show(struct showing *showing, struct error *error)
{
    return staged_write(showing->options->output, write_stats, showing, error) &&
           showing->failure == STATUS_OK;
}

/* Until it is interrupted, or nobody reads. A daemon may be restarted meanwhile. */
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
    struct selection selection = {0};
    struct error error;

    showing.asked.filter = &selection.filter;
    showing.asked.reset = options->reset;
    showing.asked.frequent_misses = options->prometheus ? 0
                                    : options->limit    ? options->limit
                                                        : FREQUENT_MISSES;
    bool ok = check_options(options, &error) && selection_resolve(&selection, options, &error) &&
              show(&showing, &error);
    if (ok && options->watch)
        watch(&showing);
    if (ok && options->reset && !options->json)
        fputs("pretune: these counts are now 0; the entries stay\n", stderr);
    selection_free(&selection);
    return ok ? EXIT_DONE : cli_fail(options, &error);
}
