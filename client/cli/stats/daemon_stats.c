#include "client/cli/stats/daemon_stats.h"

#include <math.h>

#include "client/cli/base/cli.h"
#include "client/cli/base/time_text.h"

double daemon_stats_hit_rate(const Pretune__TypeStats *row)
{
    return row->hits ? (double)row->hits / (double)(row->hits + row->misses) : 0;
}

double daemon_stats_gain(const Pretune__TypeStats *row)
{
    return row->compared ? exp(row->log_gains / (double)row->compared) : 0;
}

Pretune__TypeStats daemon_stats_total(const Pretune__Stats *stats)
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

Pretune__Response *daemon_stats_fetch(const struct options *options, Pretune__StatsRequest asked,
                                      struct error *error)
{
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    /* The option is read anew each time, so that under --watch "5m" stays the last five minutes. */
    if (options->since)
        time_text_read(options->since, &asked.since_unix_ms);
    request.body_case = PRETUNE__REQUEST__BODY_STATS;
    request.stats = &asked;
    return cli_call(options, &request, PRETUNE__RESPONSE__BODY_STATS, error);
}
