/* This file prints the statistics in Prometheus's text format, for node_exporter's textfile
 * collector. It prints no timestamps, which that would refuse. */
#include <stddef.h>
#include <string.h>

#include "client/cli/stats/daemon_stats.h"
#include "client/cli/stats/formats.h"
#include "proto/result/reason.h"

/* A metric that is one field of a message. If its name ends in _total it is a counter, and
 * otherwise a gauge. The field at `offset` is a uint64_t, or, if `scale` is set, a double to
 * multiply by that. */
struct metric {
    const char *name, *help;
    size_t offset;
    double scale;
};

#define OF_TYPE(field) offsetof(Pretune__TypeStats, field)
static const struct metric type_metrics[] = {
    {"entries", "Entries in the cache.", .offset = OF_TYPE(entries)},
    {"hits_total", "Requests that the cache answered.", .offset = OF_TYPE(hits)},
    {"misses_total", "Requests that it could not answer.", .offset = OF_TYPE(misses)},
    {"plan_hits_total", "Hits that came with a stored plan.", .offset = OF_TYPE(plan_hits)},
    {"jobs_total", "Tuning jobs that have ended.", .offset = OF_TYPE(jobs)},
    {"tuning_seconds_total", "The time that they took.", OF_TYPE(tuning_ms), 1e-3},
    {"estimated_gain_seconds", "The time that programs have gained against stock, or lost.",
     OF_TYPE(gained_ms), 1e-3},
};

#define OF_DAEMON(field) .offset = offsetof(Pretune__Stats, field)
static const struct metric daemon_metrics[] = {
    {"bans", "Banned candidates.", OF_DAEMON(bans)},
    {"jobs_pending", "Jobs that are queued or running.", OF_DAEMON(jobs_pending)},
    {"jobs_running", "Jobs that are running.", OF_DAEMON(jobs_running)},
    {"jobs_held", "Background jobs that wait for a vacant GPU.", OF_DAEMON(jobs_held)},
    {"workers_running", "Worker processes.", OF_DAEMON(workers_running)},
    {"workers_started_total", "Workers that were started.", OF_DAEMON(workers_started)},
    {"launch_seconds_total", "What runs have spent before and after their programs.",
     OF_DAEMON(launch_ms), 1e-3},
};

#define OF_BACKLOG(field) .offset = offsetof(Pretune__BacklogStats, field)
static const struct metric backlog_metrics[] = {
    {"backlog_quick", "Quick searches in the backlog.", OF_BACKLOG(quick)},
    {"backlog_exhaustive", "Exhaustive searches in it.", OF_BACKLOG(exhaustive)},
    {"backlog_set_aside", "Frozen programs' misses, and failed searches.", OF_BACKLOG(set_aside)},
};

#define OF_DATABASE(field) .offset = offsetof(Pretune__DatabaseStats, field)
static const struct metric database_metrics[] = {
    {"database_bytes", "What the database holds.", OF_DATABASE(bytes)},
    {"database_limit_bytes", "Its limit, or 0.", OF_DATABASE(limit_bytes)},
    {"evicted_plans_total", "Stored plans that went for that limit.", OF_DATABASE(evicted_plans)},
    {"evicted_entries_total", "Entries that went for it.", OF_DATABASE(evicted_entries)},
};

#define OF_TIER(field) .offset = offsetof(Pretune__TierStats, field)
static const struct metric tier_metrics[] = {
    {"tier_unpublished", "Entries that the tier may lack.", OF_TIER(unpublished)},
    {"tier_jobs_waiting", "Jobs that wait for another node.", OF_TIER(jobs_waiting)},
    {"tier_fetched_total", "Records that came from the tier.", OF_TIER(fetched)},
    {"tier_published_total", "Records that went to the tier.", OF_TIER(published)},
    {"tier_refused_total", "Invalid records from the tier.", OF_TIER(refused)},
    {"tier_timeouts_total", "Waits for the tier that timed out.", OF_TIER(timeouts)},
};

static void describe(FILE *stream, const char *name, const char *help)
{
    fprintf(stream, "# HELP pretune_%s %s\n# TYPE pretune_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

/* `labels` is NULL, or has alternating names and values and ends with NULL. */
static void sample(FILE *stream, const char *name, const char *const *labels, double value)
{
    fprintf(stream, "pretune_%s", name);
    for (size_t i = 0; labels && labels[i]; i += 2) {
        fprintf(stream, "%c%s=\"", i ? ',' : '{', labels[i]);
        for (const char *c = labels[i + 1]; *c; c++) {
            if (strchr("\\\"\n", *c))
                fputc('\\', stream);
            fputc(*c == '\n' ? 'n' : *c, stream);
        }
        fputs(labels[i + 2] ? "\"" : "\"}", stream);
    }
    fprintf(stream, " %.15g\n", value);
}

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

static double value_of(const struct metric *metric, const void *message)
{
    const void *field = (const char *)message + metric->offset;

    return metric->scale > 0 ? metric->scale * *(const double *)field
                             : (double)*(const uint64_t *)field;
}

static void print_plain(FILE *stream, const struct metric *metrics, size_t count,
                        const void *message)
{
    for (const struct metric *metric = metrics; metric < metrics + count; metric++) {
        describe(stream, metric->name, metric->help);
        sample(stream, metric->name, NULL, value_of(metric, message));
    }
}

static void print_types(FILE *stream, const Pretune__Stats *stats)
{
    for (size_t m = 0; m < COUNT_OF(type_metrics); m++) {
        describe(stream, type_metrics[m].name, type_metrics[m].help);
        for (size_t i = 0; i < stats->n_types; i++)
            sample(stream, type_metrics[m].name, LABELS("type", stats->types[i]->type),
                   value_of(&type_metrics[m], stats->types[i]));
    }
    describe(stream, "gain_ratio", "The heuristic's time over the winner's, as a geometric mean.");
    for (size_t i = 0; i < stats->n_types; i++)
        if (stats->types[i]->compared)
            sample(stream, "gain_ratio", LABELS("type", stats->types[i]->type),
                   daemon_stats_gain(stats->types[i]));
}

/* Every reason is printed, even with a count of 0, so that Prometheus sees its first increase. */
static void print_reasons(FILE *stream, const Pretune__Stats *stats)
{
    describe(stream, "stepped_aside_total", "Calls that the preload left to the library.");
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        const char *name = reason ? reason_name(reason) : "other";
        uint64_t count = 0;
        for (size_t i = 0; i < stats->n_stepped_aside; i++)
            if (strcmp(stats->stepped_aside[i]->reason, name) == 0)
                count = stats->stepped_aside[i]->count;
        sample(stream, "stepped_aside_total", LABELS("reason", name), (double)count);
    }
}

static void print_environments(FILE *stream, const Pretune__Stats *stats)
{
    describe(stream, "environment_entries",
             "Entries for one GPU model and build of the libraries.");
    for (size_t i = 0; i < stats->n_environments; i++) {
        const Pretune__Environment *e = stats->environments[i]->environment;
        char chip[32];
        if (!e)
            continue;
        snprintf(chip, sizeof chip, "sm_%u x %u", e->compute_capability, e->sm_count);
        sample(stream, "environment_entries",
               LABELS("gpu", e->gpu, "chip", chip, "profile", e->profile ? "true" : "false",
                      "cudnn", e->cudnn_version, "cudnn_id", e->cudnn_id, "cublaslt",
                      e->cublaslt_version, "cublaslt_id", e->cublaslt_id),
               (double)stats->environments[i]->entries);
    }
}

static void print_database(FILE *stream, const Pretune__DatabaseStats *database)
{
    print_plain(stream, database_metrics, COUNT_OF(database_metrics), database);
    describe(stream, "database_failing", "Whether it has failed since it was last written.");
    sample(stream, "database_failing", NULL, *database->trouble != '\0');
    describe(stream, "database_salvaged", "Whether a damaged one was set aside since the start.");
    sample(stream, "database_salvaged", NULL, *database->set_aside != '\0');
    describe(stream, "database_losses", "The losses to damage that pretune stats lists.");
    sample(stream, "database_losses", NULL, (double)database->n_losses);
}

void stats_prometheus_print(FILE *stream, const Pretune__Stats *stats)
{
    describe(stream, "up", "Whether the daemon answered.");
    sample(stream, "up", NULL, stats != NULL);
    if (!stats)
        return;
    print_types(stream, stats);
    print_reasons(stream, stats);
    print_environments(stream, stats);
    print_plain(stream, daemon_metrics, COUNT_OF(daemon_metrics), stats);
    if (stats->backlog)
        print_plain(stream, backlog_metrics, COUNT_OF(backlog_metrics), stats->backlog);
    if (stats->database)
        print_database(stream, stats->database);
    if (!stats->tier)
        return;
    describe(stream, "tier_connected", "Whether the tier answers.");
    sample(stream, "tier_connected", NULL, stats->tier->connected);
    print_plain(stream, tier_metrics, COUNT_OF(tier_metrics), stats->tier);
}
