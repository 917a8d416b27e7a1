/* This file handles the requests that read or change the cache as a whole: stats, list, missed,
 * digest, export and clear. Each is checked on the loop, does its work in one task on a database
 * thread, and is completed on the loop with what only the daemon's memory has. */
#include "daemon/serve/requests/handlers.h"

#include <inttypes.h>

#include "daemon/base/log.h"
#include "daemon/cache/counts.h"
#include "daemon/cache/eviction.h"
#include "daemon/db/db_tasks.h"
#include "daemon/db/file/db_connections.h"
#include "daemon/db/merge/clearing.h"
#include "daemon/db/merge/export.h"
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
#include "proto/wire/message.h"

struct admin_request {
    struct db_task task;
    struct exchange exchange;
    const char *type; /* its canonical name, or empty for all */
    Pretune__Response *response;
    bool is_second_try;
};

static void work(struct db_task *task, struct db *db);
static void on_worked(struct db_task *task, const struct error *error);
static void end(struct admin_request *admin, const struct error *error);

/* Returns NULL for a request of another kind. */
static const Pretune__ClearRequest *clear_of(const Pretune__Request *request)
{
    if (request->body_case == PRETUNE__REQUEST__BODY_CLEAR_SELECTED)
        return request->clear_selected;
    return request->body_case == PRETUNE__REQUEST__BODY_CLEAR ? request->clear : NULL;
}

static const char *type_named(const Pretune__Request *request)
{
    if (clear_of(request))
        return clear_of(request)->type;
    switch (request->body_case) {
    case PRETUNE__REQUEST__BODY_LIST:
        return request->list->type;
    case PRETUNE__REQUEST__BODY_STATS:
        return request->stats->filter ? request->stats->filter->type : "";
    default:
        return "";
    }
}

static bool check(struct admin_request *admin, struct error *error)
{
    const Pretune__Request *request = admin->exchange.request;
    bool clearing = clear_of(request);
    bool resetting = request->body_case == PRETUNE__REQUEST__BODY_STATS && request->stats->reset;
    const char *name = type_named(request);

    if (resetting && !exchange_may_change(&admin->exchange, "resetting the statistics", error))
        return false;
    if (clearing && !exchange_may_change(&admin->exchange, "clearing the cache", error))
        return false;
    if (!quotas_check(admin->exchange.account, QUOTA_ADMIN_REQUESTS, 0, error))
        return false;
    const struct problem_type *type = *name ? problem_type_find(name, error) : NULL;
    admin->type = type ? type->name : "";
    admin->task.durable = clearing || resetting;
    return type || !*name;
}

void admin_begin(struct connection *connection, Pretune__Request *request)
{
    struct admin_request *admin = NEW(struct admin_request);
    struct error error;

    quotas_take(connection->account, QUOTA_ADMIN_REQUESTS, 1);
    admin->task = (struct db_task){work, on_worked, .durable = false};
    admin->response = NEW(Pretune__Response);
    pretune__response__init(admin->response);
    exchange_begin(&admin->exchange, connection, request);
    if (!check(admin, &error)) {
        end(admin, &error);
        return;
    }
    counts_flush();
    backlog_queue_flush();
    if (admin->task.durable)
        db_tasks_submit(&admin->task);
    else
        db_tasks_scan(&admin->task);
}

static void apply_bans(struct db *db, const Pretune__Listing *listing)
{
    for (size_t i = 0; i < listing->n_entries && listing->entries[i]->entry; i++) {
        Pretune__Entry *entry = listing->entries[i]->entry;
        struct candidates bans =
            ban_sql_read(db, environment_sql_find(db, entry->environment), entry->problem);
        pins_and_bans_apply(entry, &bans);
        candidates_free(&bans);
    }
}

static void work(struct db_task *task, struct db *db)
{
    struct admin_request *admin = (struct admin_request *)task;
    const Pretune__Request *request = admin->exchange.request;
    Pretune__Response *response = admin->response;

    switch (request->body_case) {
    case PRETUNE__REQUEST__BODY_STATS:
        response->body_case = PRETUNE__RESPONSE__BODY_STATS;
        response->stats = stats_sql_read(db, request->stats, admin->type);
        response->stats->backlog = backlog_sql_count(db);
        tier_count(db, response->stats);
        break;
    case PRETUNE__REQUEST__BODY_LIST:
        response->body_case = PRETUNE__RESPONSE__BODY_LISTING;
        response->listing = entry_sql_list(db, admin->type, request->list->after_id);
        apply_bans(db, response->listing);
        break;
    case PRETUNE__REQUEST__BODY_MISSED:
        response->body_case = PRETUNE__RESPONSE__BODY_MISSED;
        response->missed = backlog_sql_list(db, request->missed);
        break;
    case PRETUNE__REQUEST__BODY_DIGEST:
        response->body_case = PRETUNE__RESPONSE__BODY_DIGEST;
        response->digest = entry_sql_digest(db, request->digest->gpu);
        /* A digest lets a program skip the lookups of problems that are not in it. That is wrong if
         * the tier may have them, or if errata may apply to them. */
        if (settings.tier.address || errata_are_in_effect())
            response->digest->n_hashes = response->digest->complete = false;
        break;
    case PRETUNE__REQUEST__BODY_EXPORT_PAGE:
        response->body_case = PRETUNE__RESPONSE__BODY_EXPORT_PAGE;
        response->export_page = export_page(db, request->export_page);
        break;
    default:
        response->body_case = PRETUNE__RESPONSE__BODY_CLEARED;
        response->cleared = clearing_run(db, admin->type, clear_of(request));
    }
}

/* A task that failed may have met damage. So it is tried once more on the writer's thread, which
 * salvages the file first. */
static void on_worked(struct db_task *task, const struct error *error)
{
    struct admin_request *admin = (struct admin_request *)task;

    if (!error || admin->is_second_try) {
        end(admin, error);
        return;
    }
    admin->is_second_try = true;
    message_free(admin->response);
    pretune__response__init(admin->response = NEW(Pretune__Response));
    task->only_reads = !task->durable;
    db_tasks_submit(task);
}

static void complete(const struct admin_request *admin)
{
    Pretune__Response *response = admin->response;

    if (response->body_case == PRETUNE__RESPONSE__BODY_STATS) {
        scheduler_read_stats(response->stats);
        backlog_jobs_add_stats(response->stats);
        tier_read_stats(response->stats);
        db_connections_read_stats(response->stats->database);
        eviction_read_stats(response->stats->database);
        if (admin->exchange.request->stats->reset)
            log_info("uid %u reset the statistics", admin->exchange.account->uid);
    }
    if (response->body_case == PRETUNE__RESPONSE__BODY_CLEARED) {
        index_invalidate_type(admin->type);
        backlog_jobs_read_again();
        log_info("uid %u cleared %" PRIu64 " entries and %" PRIu64 " bans",
                 admin->exchange.account->uid, response->cleared->entries, response->cleared->bans);
    }
    exchange_respond(&admin->exchange, response);
}

static void end(struct admin_request *admin, const struct error *error)
{
    if (error)
        exchange_refuse(&admin->exchange, error);
    else
        complete(admin);
    quotas_return(admin->exchange.account, QUOTA_ADMIN_REQUESTS, 1);
    exchange_end(&admin->exchange);
    message_free(admin->response);
    free(admin);
}
