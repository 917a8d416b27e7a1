/* pretune stats. */
#include <inttypes.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"

static double hit_rate(const Pretune__TypeStats *row)
{
    return row->hits ? (double)row->hits / (double)(row->hits + row->misses) : 0;
}

static Pretune__TypeStats total_of(const Pretune__Stats *stats)
{
    Pretune__TypeStats total = PRETUNE__TYPE_STATS__INIT;

    total.type = "total";
    for (size_t i = 0; i < stats->n_types; i++) {
        total.entries += stats->types[i]->entries;
        total.hits += stats->types[i]->hits;
        total.misses += stats->types[i]->misses;
        total.plan_hits += stats->types[i]->plan_hits;
    }
    return total;
}

static json_t *row_json(const Pretune__TypeStats *row)
{
    return json_pack("{sI sI sI sf sI}", "entries", (json_int_t)row->entries, "hits",
                     (json_int_t)row->hits, "misses", (json_int_t)row->misses, "hit_rate",
                     hit_rate(row), "plan_hits", (json_int_t)row->plan_hits);
}

static json_t *tier_json(const Pretune__TierStats *t)
{
    return t ? json_pack("{sb sI sI sI sI sI sI}", "connected", t->connected, "fetched",
                         (json_int_t)t->fetched, "published", (json_int_t)t->published,
                         "unpublished", (json_int_t)t->unpublished, "jobs_waiting",
                         (json_int_t)t->jobs_waiting, "refused", (json_int_t)t->refused, "timeouts",
                         (json_int_t)t->timeouts)
             : json_null();
}

static void print_json(const Pretune__Stats *stats)
{
    Pretune__TypeStats total = total_of(stats);
    json_t *object = row_json(&total);
    json_t *types = json_object();

    for (size_t i = 0; i < stats->n_types; i++)
        json_object_set_new(types, stats->types[i]->type, row_json(stats->types[i]));
    json_object_update_new(object,
                           json_pack("{sI sI sI sI sI sI so}", "bans", (json_int_t)stats->bans,
                                     "jobs_started", (json_int_t)stats->jobs_started,
                                     "jobs_pending", (json_int_t)stats->jobs_pending, "jobs_held",
                                     (json_int_t)stats->jobs_held, "workers_started",
                                     (json_int_t)stats->workers_started, "workers_running",
                                     (json_int_t)stats->workers_running, "types", types));
    json_object_set_new(object, "tier", tier_json(stats->tier));
    output_json(object);
}

static void add_row(struct libscols_table *table, const Pretune__TypeStats *row)
{
    table_add(table, "%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%.1f%%\t%" PRIu64, row->type,
              row->entries, row->hits, row->misses, 100 * hit_rate(row), row->plan_hits);
}

static void print_tier(const Pretune__TierStats *t)
{
    printf("The tier is %s: %" PRIu64 " fetched, %" PRIu64 " published, %" PRIu64
           " still to publish, %" PRIu64 " refused, %" PRIu64 " timeouts; %" PRIu64
           " jobs wait for other nodes\n",
           t->connected ? "connected" : "not connected", t->fetched, t->published, t->unpublished,
           t->refused, t->timeouts, t->jobs_waiting);
}

static void print_text(const Pretune__Stats *stats)
{
    Pretune__TypeStats total = total_of(stats);
    struct libscols_table *table = table_new(
        (const char *[]){"TYPE", ">ENTRIES", ">HITS", ">MISSES", ">HIT RATE", ">PLAN HITS", NULL});

    for (size_t i = 0; i < stats->n_types; i++)
        if (stats->types[i]->entries || stats->types[i]->hits || stats->types[i]->misses)
            add_row(table, stats->types[i]);
    add_row(table, &total);
    table_print(table);
    printf("\nSince the daemon started: %" PRIu64 " tuning jobs, %" PRIu64 " workers\n"
           "Now: %" PRIu64 " jobs pending, %" PRIu64 " workers running, %" PRIu64
           " candidates banned\n",
           stats->jobs_started, stats->workers_started, stats->jobs_pending, stats->workers_running,
           stats->bans);
    if (stats->jobs_held)
        printf("%" PRIu64 " background jobs wait for other programs to leave the GPU\n",
               stats->jobs_held);
    if (stats->tier)
        print_tier(stats->tier);
}

int command_stats(const struct options *options)
{
    Pretune__StatsRequest body = PRETUNE__STATS_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;
    struct error error;

    request.body_case = PRETUNE__REQUEST__BODY_STATS;
    request.stats = &body;
    Pretune__Response *response =
        cli_call(options, &request, PRETUNE__RESPONSE__BODY_STATS, &error);
    if (!response)
        return cli_fail(options, &error);
    if (options->json)
        print_json(response->stats);
    else
        print_text(response->stats);
    message_free(response);
    return EXIT_DONE;
}
