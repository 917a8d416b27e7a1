/* This file prints the statistics for people: a table with a row for each problem type, and then
 * the frequent misses and the state of the daemon. */
#include <inttypes.h>
#include <math.h>

#include "client/cli/base/output.h"
#include "client/cli/base/table.h"
#include "client/cli/base/time_text.h"
#include "client/cli/stats/daemon_stats.h"
#include "client/cli/stats/formats.h"
#include "proto/base/text.h"
#include "proto/result/candidate.h"

static void add_row(struct libscols_table *table, const Pretune__TypeStats *row)
{
    table_add(table, "%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%.1f%%\t%" PRIu64 "\t%s\t%s%s\t%s",
              row->type, row->entries, row->hits, row->misses, 100 * daemon_stats_hit_rate(row),
              row->plan_hits, time_text_duration(row->tuning_ms).text,
              row->gained_ms <= -0.5 ? "-" : "", time_text_duration(fabs(row->gained_ms)).text,
              output_gain(daemon_stats_gain(row)).text);
}

static void print_types(FILE *stream, const Pretune__Stats *stats)
{
    Pretune__TypeStats total = daemon_stats_total(stats);
    struct libscols_table *table =
        table_new((const char *[]){"TYPE", ">ENTRIES", ">HITS", ">MISSES", ">HIT RATE",
                                   ">PLAN HITS", ">TUNING", ">TIME GAINED", ">GAIN", NULL});

    for (size_t i = 0; i < stats->n_types; i++) {
        const Pretune__TypeStats *row = stats->types[i];
        if (row->entries || row->hits || row->misses || row->jobs)
            add_row(table, row);
    }
    add_row(table, &total);
    table_print(table, stream);
    if (stats->counted_from_unix_ms)
        fprintf(stream,
                "\nCounted from %s. TIME GAINED is an estimate against stock, and a loss is "
                "negative.\n",
                time_text_date(stats->counted_from_unix_ms).text);
    if (stats->launch_ms >= 0.5)
        fprintf(stream, "The total is %s less than the rows, for starting and ending runs.\n",
                time_text_duration(stats->launch_ms).text);
    if (total.compared)
        fprintf(stream,
                "%sGAIN is the heuristic's time over the winner's: the geometric mean of %" PRIu64
                ", at most %.2fx.\n",
                stats->counted_from_unix_ms ? "" : "\n", total.compared, total.best_gain);
}

static void print_misses(FILE *stream, const Pretune__Stats *stats)
{
    struct libscols_table *table =
        table_new((const char *[]){">MISSES", "CACHED NOW", "MOST OFTEN MISSED", NULL});

    for (size_t i = 0; i < stats->n_frequent_misses; i++) {
        const Pretune__FrequentMiss *miss = stats->frequent_misses[i];
        table_add(table, "%" PRIu64 "\t%s\t%.300s", miss->misses, miss->cached ? "yes" : "no",
                  miss->problem);
    }
    fputc('\n', stream);
    table_print(table, stream);
}

static void print_reasons(FILE *stream, const Pretune__Stats *stats)
{
    fputs("\nThe preload stepped aside, for any GPU and library", stream);
    for (size_t i = 0; i < stats->n_stepped_aside; i++)
        fprintf(stream, "%s %" PRIu64 " %s", i ? "," : ":", stats->stepped_aside[i]->count,
                stats->stepped_aside[i]->reason);
    fputc('\n', stream);
}

static void print_tier(FILE *stream, const Pretune__TierStats *t)
{
    fprintf(stream,
            "The tier is %s: %" PRIu64 " fetched, %" PRIu64 " published, %" PRIu64
            " still to publish, %" PRIu64 " refused, %" PRIu64 " timeouts; %" PRIu64
            " jobs wait for other nodes\n",
            t->connected ? "connected" : "not connected", t->fetched, t->published, t->unpublished,
            t->refused, t->timeouts, t->jobs_waiting);
}

static void print_database(FILE *stream, const Pretune__DatabaseStats *d)
{
    fprintf(stream, "The database has %s", text_size(d->bytes).text);
    if (d->limit_bytes)
        fprintf(stream, " of %s", text_size(d->limit_bytes).text);
    if (d->evicted_plans || d->evicted_entries)
        fprintf(stream, "; %" PRIu64 " plans and %" PRIu64 " entries were evicted",
                d->evicted_plans, d->evicted_entries);
    fputc('\n', stream);
    if (*d->set_aside)
        fprintf(stream, "It was damaged, and the old file is set aside as %s\n", d->set_aside);
    if (d->n_losses)
        fputs("What damage has cost since the statistics were reset:\n", stream);
    for (size_t i = 0; i < d->n_losses; i++)
        fprintf(stream, "  %s\n", d->losses[i]);
    if (*d->trouble)
        fprintf(stream, "ERROR: %s\n", d->trouble);
}

static void print_backlog(FILE *stream, const Pretune__BacklogStats *b)
{
    fprintf(stream, "The backlog has %" PRIu64 " quick and %" PRIu64 " exhaustive searches",
            b->quick, b->exhaustive);
    if (b->set_aside)
        fprintf(stream, ", and %" PRIu64 " set aside for pretune warm --missed", b->set_aside);
    fputc('\n', stream);
}

static void print_queue(FILE *stream, const Pretune__Stats *stats)
{
    struct libscols_table *table =
        table_new((const char *[]){"JOB", "PRIORITY", "EFFORT", ">AGE", "PROBLEM", NULL});

    for (size_t i = 0; i < stats->n_queue; i++) {
        const Pretune__PendingJob *job = stats->queue[i];
        table_add(table, "%s\t%s\t%s\t%s\t%.300s", job->state, job->priority,
                  effort_name(job->effort), time_text_duration((double)job->age_ms).text,
                  job->problem);
    }
    fputc('\n', stream);
    table_print(table, stream);
    if (stats->jobs_pending > stats->n_queue)
        fprintf(stream, "and %" PRIu64 " more\n", stats->jobs_pending - stats->n_queue);
}

/* Gives two arguments for printf(): a number, and the plural ending of the noun after it. */
#define COUNTED(count) (count), (count) == 1 ? "" : "s"

void stats_text_print(FILE *stream, const Pretune__Stats *stats)
{
    print_types(stream, stats);
    if (stats->n_frequent_misses)
        print_misses(stream, stats);
    if (stats->n_stepped_aside)
        print_reasons(stream, stats);
    fputc('\n', stream);
    if (stats->jobs_started)
        fprintf(stream,
                "Since the daemon started: %" PRIu64 " tuning job%s, %" PRIu64 " worker%s\n",
                COUNTED(stats->jobs_started), COUNTED(stats->workers_started));
    fprintf(stream,
            "Now: %" PRIu64 " job%s pending, %" PRIu64 " worker%s running, %" PRIu64
            " candidate%s banned\n",
            COUNTED(stats->jobs_pending), COUNTED(stats->workers_running), COUNTED(stats->bans));
    if (stats->jobs_held)
        fprintf(stream, "%" PRIu64 " background job%s held until other programs leave the GPU\n",
                COUNTED(stats->jobs_held));
    if (stats->backlog)
        print_backlog(stream, stats->backlog);
    if (stats->database)
        print_database(stream, stats->database);
    if (stats->tier)
        print_tier(stream, stats->tier);
    if (stats->n_queue)
        print_queue(stream, stats);
}
