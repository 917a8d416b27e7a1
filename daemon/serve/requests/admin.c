#include "daemon/serve/requests/admin.h"

#include <inttypes.h>

#include "daemon/base/log.h"
#include "daemon/cache/counts.h"
#include "daemon/cache/eviction.h"
#include "daemon/db/db_tasks.h"
#include "daemon/db/file/db_connections.h"
#include "daemon/db/merge/export.h"
#include "daemon/db/merge/lifts.h"
#include "daemon/db/tables/backlog_sql.h"
#include "daemon/db/tables/ban_sql.h"
#include "daemon/db/tables/stats_sql.h"
#include "daemon/policy/errata.h"
#include "daemon/policy/pins_and_bans.h"
#include "daemon/schedule/backlog/backlog_jobs.h"
#include "daemon/schedule/backlog/backlog_queue.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "daemon/settings/settings.h"
#include "daemon/tier/tier.h"
#include "proto/base/memory.h"

struct upkeep {
    struct task task;
    struct exchange exchange;
    const char *type; /* its canonical name, or empty for all */
    Pretune__Response *response;
    bool is_second_try;
};

static void apply_rules(struct db *db, const Pretune__Listing *listing)
{
    for (size_t i = 0; i < listing->n_entries && listing->entries[i]->entry; i++) {
        Pretune__Entry *entry = listing->entries[i]->entry;
        struct candidates bans =
            bans_read(db, rows_find_environment(db, entry->environment), entry->problem);
        rules_apply(entry, &bans);
        candidates_free(&bans);
    }
}

static void work(struct task *task, struct db *db)
{
    struct upkeep *upkeep = (struct upkeep *)task;
    const Pretune__Request *request = upkeep->exchange.request;
    Pretune__Response *response = upkeep->response;

    switch (request->body_case) {
    case PRETUNE__REQUEST__BODY_STATS:
        response->body_case = PRETUNE__RESPONSE__BODY_STATS;
        response->stats = figures_read(db, request->stats, upkeep->type);
        response->stats->backlog = backlog_count(db);
        tier_count(db, response->stats);
        break;
    case PRETUNE__REQUEST__BODY_LIST:
        response->body_case = PRETUNE__RESPONSE__BODY_LISTING;
        response->listing = rows_list(db, upkeep->type, request->list->after_id);
        apply_rules(db, response->listing);
        break;
    case PRETUNE__REQUEST__BODY_MISSED:
        response->body_case = PRETUNE__RESPONSE__BODY_MISSED;
        response->missed = backlog_list(db, request->missed->after_id);
        break;
    case PRETUNE__REQUEST__BODY_DIGEST:
        response->body_case = PRETUNE__RESPONSE__BODY_DIGEST;
        response->digest = rows_digest(db, request->digest->gpu);
        /* What this cache lacks, the tier may have, and errata can hold for any problem. */
        if (settings.tier.address || errata_are_in_effect())
            response->digest->n_hashes = response->digest->complete = false;
        break;
    case PRETUNE__REQUEST__BODY_EXPORT_PAGE:
        response->body_case = PRETUNE__RESPONSE__BODY_EXPORT_PAGE;
        response->export_page = export_page(db, request->export_page);
        break;
    default:
        response->body_case = PRETUNE__RESPONSE__BODY_CLEARED;
        response->cleared = NEW(Pretune__Cleared);
        pretune__cleared__init(response->cleared);
        lifts_prepare_clear(db, upkeep->type, request->clear);
        rows_clear(db, upkeep->type, request->clear, response->cleared);
        backlog_clear(db, upkeep->type);
    }
}

static void complete(const struct upkeep *upkeep)
{
    Pretune__Response *response = upkeep->response;

    if (response->body_case == PRETUNE__RESPONSE__BODY_STATS) {
        scheduler_read_stats(response->stats);
        background_add_stats(response->stats);
        tier_read_stats(response->stats);
        custody_read_stats(response->stats->database);
        eviction_read_stats(response->stats->database);
        if (upkeep->exchange.request->stats->reset)
            log_info("uid %u reset the statistics", upkeep->exchange.account->uid);
    }
    if (response->body_case == PRETUNE__RESPONSE__BODY_CLEARED) {
        index_forget(upkeep->type, upkeep->exchange.request->clear);
        background_read_again();
        log_info("uid %u cleared %" PRIu64 " entries and %" PRIu64 " bans",
                 upkeep->exchange.account->uid, response->cleared->entries,
                 response->cleared->bans);
    }
    exchange_respond(&upkeep->exchange, response);
}

static void end(struct upkeep *upkeep, const struct error *error)
{
    if (error)
        exchange_refuse(&upkeep->exchange, 0, error);
    else
        complete(upkeep);
    shares_return(upkeep->exchange.account, SHARE_UPKEEP, 1);
    exchange_end(&upkeep->exchange);
    message_free(upkeep->response);
    free(upkeep);
}

/* What has failed may have met damage. The writer salvages the file before it tries again. */
static void on_worked(struct task *task, const struct error *error)
{
    struct upkeep *upkeep = (struct upkeep *)task;

    if (!error || upkeep->is_second_try) {
        end(upkeep, error);
        return;
    }
    upkeep->is_second_try = true;
    message_free(upkeep->response);
    pretune__response__init(upkeep->response = NEW(Pretune__Response));
    task->only_reads = !task->durable;
    store_submit(task);
}

static const char *type_named(const Pretune__Request *request)
{
    switch (request->body_case) {
    case PRETUNE__REQUEST__BODY_CLEAR:
        return request->clear->type;
    case PRETUNE__REQUEST__BODY_LIST:
        return request->list->type;
    case PRETUNE__REQUEST__BODY_STATS:
        return request->stats->filter ? request->stats->filter->type : "";
    default:
        return "";
    }
}

static bool check(struct upkeep *upkeep, struct error *error)
{
    const Pretune__Request *request = upkeep->exchange.request;
    bool clearing = request->body_case == PRETUNE__REQUEST__BODY_CLEAR;
    bool resetting = request->body_case == PRETUNE__REQUEST__BODY_STATS && request->stats->reset;
    const char *name = type_named(request);

    if (resetting && !exchange_may_change(&upkeep->exchange, "resetting the statistics", error))
        return false;
    if (clearing && !exchange_may_change(&upkeep->exchange, "clearing the cache", error))
        return false;
    if (!shares_check(upkeep->exchange.account, SHARE_UPKEEP, 0, error))
        return false;
    const struct problem_type *type = *name ? problem_type_find(name, error) : NULL;
    upkeep->type = type ? type->name : "";
    upkeep->task.durable = clearing || resetting;
    return type || !*name;
}

void upkeep_begin(struct connection *connection, Pretune__Request *request)
{
    struct upkeep *upkeep = NEW(struct upkeep);
    struct error error;

    shares_take(connection->account, SHARE_UPKEEP, 1);
    upkeep->task = (struct task){work, on_worked, .durable = false};
    upkeep->response = NEW(Pretune__Response);
    pretune__response__init(upkeep->response);
    exchange_begin(&upkeep->exchange, connection, request);
    if (!check(upkeep, &error)) {
        end(upkeep, &error);
        return;
    }
    counts_flush();
    backlog_flush();
    if (upkeep->task.durable)
        store_submit(&upkeep->task);
    else
        store_scan(&upkeep->task);
}
