#include "daemon/serve/requests/query/queue_miss.h"

#include <sys/param.h>

#include "daemon/policy/hit_check.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "daemon/serve/requests/query/hit_or_miss.h"

static job_done on_tuned;
static void defer(struct query_item *item);
static void on_deferred(struct backlog_waiter *waiter, const struct error *error);

static const struct placement *placement_of_item(const struct query_item *item)
{
    return target_placement(&item->query->target, item->query->asked);
}

static struct backlog_use use_of(const struct query_item *item)
{
    const Pretune__ProgramUse *use = item->query->use;
    uint64_t calls = use->calls ? MIN(use->calls, UINT32_MAX) : !item->query->asked->uncounted;

    return (struct backlog_use){calls, item->key.cost, use->frozen};
}

void queue_miss(struct query_item *item)
{
    struct query *query = item->query;
    enum priority priority = query->asked->n_problems == 1 ? PRIORITY_BLOCKED : PRIORITY_BATCH;

    item->had_job = true;
    if (query->asked->mode == PRETUNE__MODE__BACKGROUND || query->expired)
        defer(item);
    else
        item->job_waiter = scheduler_request(item->slot, placement_of_item(item),
                                             &item->requirements, priority, on_tuned, item);
}

static void on_tuned(void *context, struct one_off_result result, const struct error *error)
{
    struct query_item *item = context;

    (void)result;
    item->job_waiter = NULL;
    item->unserved = error && error->status != STATUS_DENIED;
    if (!error && hit_or_miss_require_plans(item)) {
        queue_miss(item);
        return;
    }
    /* With no plans, or no room to extend a search, the ranking is still the best to be had. */
    if (error && (item->ranked || error->status == STATUS_SHORTAGE) &&
        hit_check_has_answer(item->slot->entry, &item->requirements))
        error = NULL;
    item->respond(item, error);
}

void queue_miss_stop_waiting(struct query_item *item)
{
    if (!item->job_waiter)
        return;
    scheduler_cancel(item->job_waiter);
    item->job_waiter = NULL;
    defer(item);
}

/* A client hears that its problem is queued only once that is stored. A program does not wait for
 * that, and queue_miss_close() adds its row. */
static void defer(struct query_item *item)
{
    item->backlog_waiter.on_stored = on_deferred;
    if (item->query->asked->keep_missed) {
        on_deferred(&item->backlog_waiter, NULL);
        return;
    }
    item->unserved = false;
    backlog_queue_request(item->slot, placement_of_item(item), &item->requirements,
                          &item->backlog_waiter);
}

static void on_deferred(struct backlog_waiter *waiter, const struct error *error)
{
    static const struct error late = {STATUS_TIMEOUT, "the deadline passed; the tuning goes on"};
    static const struct error queued = {STATUS_PENDING, "queued for tuning"};
    struct query_item *item = CONTAINER_OF(waiter, struct query_item, backlog_waiter);

    if (item->ranked && item->slot->entry)
        item->respond(item, NULL);
    else
        item->respond(item, error ? error : item->query->expired ? &late : &queued);
}

void queue_miss_close(struct query_item *item)
{
    if (item->unserved && item->query->asked->keep_missed)
        backlog_queue_add(item->slot, placement_of_item(item), &item->requirements, use_of(item));
    backlog_queue_withdraw(&item->backlog_waiter);
    if (item->job_waiter)
        scheduler_cancel(item->job_waiter);
}

void queue_miss_improve_hit(struct query_item *item)
{
    const Pretune__Entry *entry = item->slot->entry;
    const Pretune__ProgramUse *use = item->query->use;
    double call_us = backlog_sql_improvable_us(entry, &item->requirements);
    bool is_costly = !use->frozen && !item->unserved && backlog_sql_is_costly(use->calls, call_us);
    bool redoes = backlog_queue_should_redo(item->slot, use->frozen);
    struct requirements exhaustive = item->requirements;
    struct error ignored;

    if (!(redoes || is_costly) || !target_can_tune(&item->query->target, &ignored))
        return;
    if (redoes)
        backlog_queue_redo(item->slot, placement_of_item(item), &item->requirements, use_of(item));
    exhaustive.effort = EFFORT_EXHAUSTIVE;
    if (is_costly)
        backlog_queue_add(item->slot, placement_of_item(item), &exhaustive,
                          (struct backlog_use){use_of(item).calls, .call_cost = call_us});
}
