#include "client/cli/stats/stats_json.h"

#include "client/cli/base/output.h"
#include "client/cli/stats/daemon_stats.h"
#include "proto/result/candidate.h"

static json_t *row_json(const Pretune__TypeStats *row)
{
    return json_pack("{sI sI sI sf sI sI sf sf sI so so}", "entries", (json_int_t)row->entries,
                     "hits", (json_int_t)row->hits, "misses", (json_int_t)row->misses, "hit_rate",
                     daemon_stats_hit_rate(row), "plan_hits", (json_int_t)row->plan_hits, "jobs",
                     (json_int_t)row->jobs, "tuning_ms", row->tuning_ms, "estimated_gain_ms",
                     row->gained_ms, "compared", (json_int_t)row->compared, "gain",
                     output_positive(daemon_stats_gain(row)), "best_gain",
                     output_positive(row->best_gain));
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

static json_t *losses_json(const Pretune__DatabaseStats *d)
{
    json_t *losses = json_array();

    for (size_t i = 0; i < d->n_losses; i++)
        json_array_append_new(losses, json_string(d->losses[i]));
    return losses;
}

static json_t *database_json(const Pretune__DatabaseStats *d)
{
    return d ? json_pack("{sI sI sI sI so so so}", "bytes", (json_int_t)d->bytes, "limit_bytes",
                         (json_int_t)d->limit_bytes, "evicted_plans", (json_int_t)d->evicted_plans,
                         "evicted_entries", (json_int_t)d->evicted_entries, "trouble",
                         output_path(d->trouble), "set_aside", output_path(d->set_aside), "losses",
                         losses_json(d))
             : json_null();
}

static json_t *backlog_json(const Pretune__BacklogStats *b)
{
    return b ? json_pack("{sI sI sI}", "quick", (json_int_t)b->quick, "exhaustive",
                         (json_int_t)b->exhaustive, "set_aside", (json_int_t)b->set_aside)
             : json_null();
}

static json_t *lists_json(const Pretune__Stats *stats)
{
    json_t *misses = json_array();
    json_t *reasons = json_object();
    json_t *queue = json_array();
    json_t *environments = json_array();

    for (size_t i = 0; i < stats->n_frequent_misses; i++) {
        const Pretune__FrequentMiss *miss = stats->frequent_misses[i];
        json_array_append_new(misses, json_pack("{ss sI sb}", "problem", miss->problem, "misses",
                                                (json_int_t)miss->misses, "cached", miss->cached));
    }
    for (size_t i = 0; i < stats->n_stepped_aside; i++)
        json_object_set_new(reasons, stats->stepped_aside[i]->reason,
                            json_integer((json_int_t)stats->stepped_aside[i]->count));
    for (size_t i = 0; i < stats->n_queue; i++) {
        const Pretune__PendingJob *job = stats->queue[i];
        json_array_append_new(queue, json_pack("{ss ss ss ss sI}", "problem", job->problem, "state",
                                               job->state, "priority", job->priority, "effort",
                                               effort_name(job->effort), "age_ms",
                                               (json_int_t)job->age_ms));
    }
    for (size_t i = 0; i < stats->n_environments; i++) {
        json_t *item = output_environment_json(stats->environments[i]->environment);
        json_object_set_new(item, "entries",
                            json_integer((json_int_t)stats->environments[i]->entries));
        json_array_append_new(environments, item);
    }
    return json_pack("{so so so so}", "frequent_misses", misses, "stepped_aside", reasons, "queue",
                     queue, "environments", environments);
}

json_t *stats_json(const Pretune__Stats *stats)
{
    Pretune__TypeStats total = daemon_stats_total(stats);
    json_t *object = row_json(&total);
    json_t *types = json_object();

    for (size_t i = 0; i < stats->n_types; i++)
        json_object_set_new(types, stats->types[i]->type, row_json(stats->types[i]));
    json_object_update_new(
        object,
        json_pack("{sI sI sI sI sI sI sI so so so so so}", "bans", (json_int_t)stats->bans,
                  "jobs_started", (json_int_t)stats->jobs_started, "jobs_pending",
                  (json_int_t)stats->jobs_pending, "jobs_running", (json_int_t)stats->jobs_running,
                  "jobs_held", (json_int_t)stats->jobs_held, "workers_started",
                  (json_int_t)stats->workers_started, "workers_running",
                  (json_int_t)stats->workers_running, "counted_from_unix_ms",
                  stats->counted_from_unix_ms ? json_integer(stats->counted_from_unix_ms)
                                              : json_null(),
                  "types", types, "tier", tier_json(stats->tier), "database",
                  database_json(stats->database), "backlog", backlog_json(stats->backlog)));
    json_object_update_new(object, lists_json(stats));
    return object;
}
