/* `pretune report` writes the statistics, the user's last run and the entries as one HTML page that
 * needs no other file. The files of page/ are compiled into the program. This file adds the data as
 * JSON, from which the page's scripts draw the charts and the tables. */
#include <unistd.h>

#include "client/cli/base/atomic_file.h"
#include "client/cli/base/entry_filter.h"
#include "client/cli/base/filter_options.h"
#include "client/cli/base/output.h"
#include "client/cli/base/top_entries.h"
#include "client/cli/last/last_run.h"
#include "client/cli/stats/commands.h"
#include "client/cli/stats/daemon_stats.h"
#include "client/cli/stats/stats_json.h"
#include "proto/base/memory.h"
#include "proto/base/version.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

#define SHOWN_ENTRIES 5000
#define SHOWN_COSTLY 6
#define SHOWN_RUN_LINES 20

#define EMBED_TEXT(name, file)                                                               \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" file "\"\n.byte 0\n.popsection"); \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED_TEXT(page_body, "client/cli/stats/page/body.html");
EMBED_TEXT(page_style, "client/cli/stats/page/style.css");
EMBED_TEXT(page_charts, "client/cli/stats/page/charts.js");
EMBED_TEXT(page_tables, "client/cli/stats/page/tables.js");
EMBED_TEXT(page_last_run, "client/cli/stats/page/last_run.js");

/* The lower bounds of the bins in the histogram of gains. */
static const double bin_starts[] = {0, 0.98, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 4};

struct report {
    const struct options *options;
    Pretune__Response *response;
    struct top_entries most_used, slowest_to_tune, slowest_to_run;
    uint64_t entry_count;
    uint64_t bins[COUNT_OF(bin_starts)];
};

static void take_entry(void *context, Pretune__ListedEntry *listed)
{
    struct report *report = context;
    double gain = entry_gain(listed->entry);
    size_t bin = COUNT_OF(bin_starts) - 1;

    while (bin > 0 && gain < bin_starts[bin])
        bin--;
    report->bins[bin] += gain > 0;
    report->entry_count++;
    top_entries_add(&report->most_used, listed);
    top_entries_add(&report->slowest_to_tune, listed);
    if (output_winner(listed->entry)->time_us > 0)
        top_entries_add(&report->slowest_to_run, listed);
}

static json_t *top_entries_json(struct top_entries *top)
{
    json_t *list = json_array();

    top_entries_sort(top);
    for (size_t i = 0; i < top->count; i++)
        json_array_append_new(list, output_listed_json(top->items[i]));
    return list;
}

static json_t *charts_json(const struct report *report)
{
    const Pretune__Stats *stats = report->response->stats;
    json_t *timeline = json_array();
    json_t *bins = json_array();

    for (size_t i = 0; i < stats->n_timeline; i++)
        json_array_append_new(timeline,
                              json_pack("{sI sI sI}", "start",
                                        (json_int_t)stats->timeline[i]->start_unix_ms, "hits",
                                        (json_int_t)stats->timeline[i]->hits, "misses",
                                        (json_int_t)stats->timeline[i]->misses));
    for (size_t i = 0; i < COUNT_OF(bin_starts); i++)
        json_array_append_new(bins, json_pack("{sf sI}", "start", bin_starts[i], "count",
                                              (json_int_t)report->bins[i]));
    return json_pack("{so sI so}", "timeline", timeline, "period_ms", (json_int_t)stats->period_ms,
                     "bins", bins);
}

static json_t *data_json(struct report *report)
{
    const Pretune__Stats *stats = report->response->stats;
    json_t *data = json_pack(
        "{ss sI so sI so so so}", "version", VERSION, "now", (json_int_t)stats->now_unix_ms,
        "stats", stats_json(stats), "entry_count", (json_int_t)report->entry_count, "entries",
        top_entries_json(&report->most_used), "to_tune", top_entries_json(&report->slowest_to_tune),
        "to_run", top_entries_json(&report->slowest_to_run));

    json_object_update_new(data, charts_json(report));
    json_t *last_run = last_run_load(SHOWN_RUN_LINES, &(struct error){0});
    json_object_set_new(data, "last_run", last_run ? last_run : json_null());
    return data;
}

/* Escapes each <, which the browser could take for the start of a tag. In JSON a < is always inside
 * a string, so the data stays the same. */
static int write_as_text(const char *json, size_t bytes, void *stream)
{
    for (size_t i = 0; i < bytes; i++) {
        if (json[i] == '<')
            fputs("\\u003c", stream);
        else
            fputc_unlocked(json[i], stream);
    }
    return 0;
}

static bool write_page(void *report, FILE *stream, struct error *error)
{
    json_t *data = must(data_json(report));

    (void)error;
    fprintf(stream, "%s<style>\n%s</style>\n<script id=\"data\" type=\"application/json\">",
            page_body, page_style);
    json_dump_callback(data, write_as_text, stream, JSON_COMPACT | JSON_REAL_PRECISION(5));
    fprintf(stream, "</script>\n<script>\n%s\n%s\n%s</script>\n", page_charts, page_tables,
            page_last_run);
    json_decref(data);
    return true;
}

static bool gather(struct report *report, Pretune__Filter *filter, struct error *error)
{
    const struct options *options = report->options;
    Pretune__StatsRequest asked = PRETUNE__STATS_REQUEST__INIT;

    asked.filter = filter;
    asked.timeline = true;
    asked.frequent_misses = SHOWN_COSTLY;
    return top_entries_start(&report->most_used, "hits", false,
                             options->limit ? options->limit : SHOWN_ENTRIES, error) &&
           top_entries_start(&report->slowest_to_tune, "tuning", false, SHOWN_COSTLY, error) &&
           top_entries_start(&report->slowest_to_run, "time", false, SHOWN_COSTLY, error) &&
           (report->response = daemon_stats_fetch(options, asked, error)) &&
           entry_filter_each(options, filter, 0, take_entry, report, error);
}

static bool check_output(const struct options *options, bool to_stdout, struct error *error)
{
    return !to_stdout || !(options->json || isatty(STDOUT_FILENO)) ||
           fail(error, STATUS_INVALID, "name the page's file, as in -o report.html");
}

int command_report(const struct options *options)
{
    bool to_stdout = !options->output || strcmp(options->output, "-") == 0;
    struct report report = {.options = options};
    struct filter_options narrowing = {0};
    struct error error;
    bool ok = check_output(options, to_stdout, &error) &&
              filter_options_resolve(&narrowing, options, &error) &&
              gather(&report, &narrowing.filter, &error) &&
              atomic_file_write(options->output, write_page, &report, &error);

    if (ok && options->json)
        output_json(json_pack("{sI sI}", "entries", (json_int_t)report.entry_count, "shown",
                              (json_int_t)report.most_used.count));
    else if (ok && !to_stdout)
        printf("Wrote %s, with %zu of %zu entries\n", options->output, report.most_used.count,
               (size_t)report.entry_count);
    top_entries_free(&report.most_used);
    top_entries_free(&report.slowest_to_tune);
    top_entries_free(&report.slowest_to_run);
    message_free(report.response);
    filter_options_free(&narrowing);
    return ok ? EXIT_DONE : cli_fail(options, &error);
}
