#include "daemon/serve/requests/query.h"

#include <sys/param.h>

#include "daemon/cache/counts.h"
#include "daemon/db/kernel_cache_lookup.h"
#include "daemon/policy/pins_and_bans.h"
#include "daemon/policy/stored_plans.h"
#include "daemon/schedule/backlog/backlog_queue.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "daemon/serve/requests/answer.h"
#include "daemon/schedule/gpus/target.h"
#include "daemon/settings/settings.h"
#include "daemon/tier/sync.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

/* One problem. It is read, waits for the inventory, waits for its slot, perhaps waits for the tier
 * and then for a job or its row in the backlog, and is answered. */
struct item {
    struct query *query;
    struct addressee to;
    struct problem_key key; /* all zeros once the item is done */
    struct requirements requirements;
    bool ranked; /* the cache had the ranking, so at most plans were missing */
    enum {
        ITEM_LOADING,
        ITEM_IN_LINE,
        ITEM_UNDER_WAY
    } stage;
    bool had_job;
    bool unserved; /* a job could do more for it */
    struct slot *slot;
    struct slot_waiter slot_waiter;
    struct sync_waiter tier_waiter;
    struct kernel_cache_lookup *lookup;
    struct job_waiter *waiter;
    struct backlog_waiter backlog_waiter;
};

struct query {
    struct exchange exchange;
    const Pretune__Query *asked;
    struct inventory_waiter slot_waiter;
    struct target target;
    uv_timer_t deadline;
    bool expired;
    size_t next_in_line;
    size_t holders; /* the open items, and whoever is walking over them */
    struct item items[];
};

static void on_deadline_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct query, deadline));
}

static void release(struct query *query)
{
    if (--query->holders > 0)
        return;
    inventory_withdraw(&query->slot_waiter);
    exchange_end(&query->exchange);
    if (query->deadline.loop)
        uv_close((uv_handle_t *)&query->deadline, on_deadline_closed);
    else
        free(query);
}

static const struct placement *placement_of_item(const struct item *item)
{
    return target_placement(&item->query->target, item->query->asked);
}

static const Pretune__ProgramUse *use_of(const struct item *item)
{
    static const Pretune__ProgramUse none = PRETUNE__PROGRAM_USE__INIT;

    return item->query->asked->program ? item->query->asked->program : &none;
}

static uint64_t calls_of(const struct item *item)
{
    return use_of(item)->calls ? MIN(use_of(item)->calls, UINT32_MAX)
                               : !item->query->asked->uncounted;
}

static void close_item(struct item *item)
{
    if (item->unserved && item->query->asked->keep_missed)
        backlog_queue_add(
            item->slot, placement_of_item(item), &item->requirements,
            (struct backlog_use){calls_of(item), item->key.cost, use_of(item)->frozen});
    backlog_queue_withdraw(&item->backlog_waiter);
    sync_withdraw(&item->tier_waiter);
    if (item->lookup)
        kernel_cache_lookup_cancel(item->lookup);
    if (item->waiter)
        scheduler_cancel(item->waiter);
    if (item->slot) {
        index_withdraw(item->slot, &item->slot_waiter);
        index_release(item->slot);
    }
    key_free(&item->key);
    free(item->to.other_libraries);
    candidates_free(&item->to.excluded);
    quotas_return(item->query->exchange.account, QUOTA_PROBLEMS, 1);
    release(item->query);
}

/* The program may come to use the library's own list, where the daemon filters nothing. */
static void tell_exclusions(struct item *item)
{
    const struct slot *slot = item->slot;
    struct candidates *excluded = &item->to.excluded;

    if (!slot || !item->query->asked->program || query_is_silent(item->query->asked))
        return;
    *excluded = pins_and_bans_patterns(&slot->bans, slot->problem,
                                       slot->entry ? slot->entry->environment
                                                   : &item->query->target.environment);
    for (size_t i = 0; i < slot->bans.count; i++)
        if (slot->bans.items[i]->outcome == OUTCOME_BANNED)
            APPEND(excluded->items, excluded->count) =
                must(message_copy(&slot->bans.items[i]->base));
}

static void refuse(struct item *item, const struct error *error)
{
    tell_exclusions(item);
    answer_refusal(&item->to, error);
    close_item(item);
}

static void answer(struct item *item)
{
    tell_exclusions(item);
    bool with_plan =
        answer_from_entry(&item->to, item->slot->entry, &item->requirements.constraints,
                          item->key.exact, item->ranked);

    if (item->ranked && !item->query->asked->uncounted)
        counts_hit(&item->query->target.environment, item->slot, with_plan && !item->had_job);
    close_item(item);
}

static void for_each_open_item(struct query *query, void (*visit)(struct item *item))
{
    query->holders++;
    for (size_t i = 0; i < query->asked->n_problems; i++)
        if (query->items[i].key.type)
            visit(&query->items[i]);
    release(query);
}

static void tune(struct item *item);

/* Whoever warms the cache is to leave the program nothing to compile. */
static bool come_to_need_plans(struct item *item)
{
    struct error ignored;

    if (item->requirements.graph || item->query->asked->mode == PRETUNE__MODE__LOOKUP ||
        !(item->key.type->class & (CLASS_GRAPH | CLASS_CAPTURED)) ||
        !stored_plans_are_left_out(item->slot->entry, &item->requirements.constraints) ||
        !target_can_tune(&item->query->target, &ignored))
        return false;
    item->requirements.graph = item->key.exact;
    return true;
}

static void on_tuned(void *context, struct one_off_result result, const struct error *error)
{
    struct item *item = context;

    (void)result;
    item->waiter = NULL;
    item->unserved = error && error->status != STATUS_DENIED;
    if (!error && come_to_need_plans(item)) {
        tune(item);
        return;
    }
    /* With no plans, or no room to extend a search, the ranking is still the best to be had. */
    if (!error || ((item->ranked || error->status == STATUS_SHORTAGE) &&
                   hit_check_has_answer(item->slot->entry, &item->requirements)))
        answer(item);
    else
        refuse(item, error);
}

static void on_deferred(struct backlog_waiter *slot_waiter, const struct error *error)
{
    static const struct error late = {STATUS_TIMEOUT, "the deadline passed; the tuning goes on"};
    static const struct error queued = {STATUS_PENDING, "queued for tuning"};
    struct item *item = CONTAINER_OF(slot_waiter, struct item, backlog_waiter);

    if (item->ranked && item->slot->entry)
        answer(item);
    else
        refuse(item, error ? error : item->query->expired ? &late : &queued);
}

/* A client hears that its problem is queued only once that is stored. A program's miss goes into
 * the backlog as its item closes. */
static void defer(struct item *item)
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

static void stop_waiting(struct item *item)
{
    if (!item->waiter)
        return;
    scheduler_cancel(item->waiter);
    item->waiter = NULL;
    defer(item);
}

static void tune(struct item *item)
{
    struct query *query = item->query;
    enum priority priority = query->asked->n_problems == 1 ? PRIORITY_BLOCKED : PRIORITY_BATCH;

    item->had_job = true;
    if (query->asked->mode == PRETUNE__MODE__BACKGROUND || query->expired)
        defer(item);
    else
        item->waiter = scheduler_request(item->slot, placement_of_item(item), &item->requirements,
                                         priority, on_tuned, item);
}

/* A hit may call for a better entry: a clean and current one, or an exhaustive one if its calls are
 * costly. */
static void improve_later(struct item *item)
{
    const Pretune__Entry *entry = item->slot->entry;
    bool frozen = use_of(item)->frozen;
    double call_us = backlog_sql_improvable_us(entry, &item->requirements);
    bool is_costly =
        !frozen && !item->unserved && backlog_sql_is_costly(use_of(item)->calls, call_us);
    struct requirements exhaustive = item->requirements;
    struct error ignored;

    if (!(entry->noisy || entry->outdated || is_costly) ||
        !target_can_tune(&item->query->target, &ignored))
        return;
    backlog_queue_redo(item->slot, placement_of_item(item), &item->requirements,
                       (struct backlog_use){calls_of(item), item->key.cost, frozen});
    exhaustive.effort = EFFORT_EXHAUSTIVE;
    if (is_costly)
        backlog_queue_add(item->slot, placement_of_item(item), &exhaustive,
                          (struct backlog_use){calls_of(item), .call_cost = call_us});
}

static void refuse_miss(struct item *item)
{
    struct error error = {STATUS_MISS, "not in the cache"};

    hit_check_explain_miss(item->slot->entry, &item->requirements, &error);
    refuse(item, &error);
}

/* A program that will not wait is better served by an unfinished ranking than by none. */
static bool is_ranked(const struct item *item, bool tunable)
{
    const Pretune__Query *asked = item->query->asked;
    const Pretune__Entry *entry = item->slot->entry;
    bool lookup = asked->mode == PRETUNE__MODE__LOOKUP;
    bool makes_do =
        (lookup && asked->keep_missed) || (entry && entry->stale && (lookup || !tunable));

    if (asked->program && hit_check_is_provisional(entry, &item->requirements))
        return false;
    return hit_check_holds(entry, &item->requirements) ||
           (makes_do && hit_check_has_answer(entry, &item->requirements));
}

static bool takes_provisional(const struct item *item)
{
    const Pretune__Query *asked = item->query->asked;
    const Pretune__Entry *entry = item->slot->entry;

    return asked->program && asked->mode == PRETUNE__MODE__LOOKUP &&
           hit_check_is_provisional(entry, &item->requirements) &&
           hit_check_served_place(entry, &item->requirements.constraints) &&
           (!asked->program->searches || (entry->stock && entry->stock->search_ms > 0));
}

/* An outdated entry is served as it is, unless it has nothing for a client that would tune. */
static void come_to_need_extension(struct item *item)
{
    const Pretune__Entry *entry = item->slot->entry;
    struct error ignored;

    item->requirements.clean |= entry && entry->outdated &&
                                item->query->asked->mode != PRETUNE__MODE__LOOKUP &&
                                !hit_check_served_place(entry, &item->requirements.constraints) &&
                                target_can_tune(&item->query->target, &ignored);
}

static void serve(struct item *item)
{
    come_to_need_plans(item);
    come_to_need_extension(item);

    const Pretune__Query *asked = item->query->asked;
    const struct slot *slot = item->slot;
    bool lookup = asked->mode == PRETUNE__MODE__LOOKUP;
    bool complete = hit_check_is_complete(slot->entry, &item->requirements);
    struct error error;
    bool tunable = !complete && (!lookup || asked->keep_missed) &&
                   target_can_tune(&item->query->target, &error);

    item->to.provisional = takes_provisional(item);
    item->ranked = complete || item->to.provisional || is_ranked(item, tunable);
    item->unserved = tunable;
    if (!item->ranked && !asked->uncounted)
        counts_miss(&item->query->target.environment, slot);
    if (slot->other_libraries)
        item->to.other_libraries = must_strdup(slot->other_libraries);
    if (item->ranked && (!lookup || asked->keep_missed))
        improve_later(item);

    if (tunable && !lookup)
        tune(item);
    else if (item->ranked)
        answer(item);
    else if (lookup && (tunable || !asked->keep_missed))
        refuse_miss(item);
    else
        refuse(item, &error);
}

/* The ranking becomes the problem's own, so that its bans and the errata apply. */
static bool answer_from_topology(struct item *item, Pretune__Entry *ranking)
{
    struct query *query = item->query;
    struct error ignored;

    ranking->type = must_strdup(item->key.type->name);
    ranking->problem = must_strdup(item->key.canonical);
    ranking->environment = must(message_copy(&query->target.environment.base));
    ranking->effort = EFFORT_HEURISTIC;
    pins_and_bans_apply(ranking, &item->slot->bans);
    ranking->outdated = false;
    if (!hit_check_served_place(ranking, &item->requirements.constraints))
        return false;
    answer_from_entry(&item->to, ranking, &item->requirements.constraints, item->key.exact, false);
    if (!query->asked->uncounted)
        counts_miss(&query->target.environment, item->slot);
    if (query->asked->mode == PRETUNE__MODE__BACKGROUND &&
        target_can_tune(&query->target, &ignored))
        backlog_queue_request(item->slot, placement_of_item(item), &item->requirements, NULL);
    close_item(item);
    return true;
}

static void on_kernels_read(void *context, Pretune__Entry *ranking)
{
    struct item *item = context;

    item->lookup = NULL;
    if (!ranking || !answer_from_topology(item, ranking))
        serve(item);
    message_free(ranking);
}

static void serve_any_size(struct item *item)
{
    if (item->key.dynamic && item->query->asked->any_size &&
        !hit_check_has_answer(item->slot->entry, &item->requirements))
        item->lookup = kernel_cache_lookup_begin(&item->query->target.environment,
                                                 item->key.canonical, on_kernels_read, item);
    else
        serve(item);
}

static void on_fetched(struct sync_waiter *slot_waiter, enum sync_outcome outcome)
{
    struct item *item = CONTAINER_OF(slot_waiter, struct item, tier_waiter);

    (void)outcome;
    /* A query's problems wait side by side. */
    item->requirements.tier_waited_ms =
        slot_waiter->waited_ms / (int64_t)item->query->asked->n_problems;
    serve_any_size(item);
}

/* What this cache has tuned never waits for the tier. */
static bool is_for_tier(const struct item *item)
{
    struct error ignored;

    if (!settings.tier.address || use_of(item)->calls > 0 ||
        hit_check_is_complete(item->slot->entry, &item->requirements))
        return false;
    bool tunable = target_can_tune(&item->query->target, &ignored);
    return !is_ranked(item, tunable) || (settings.tier.shares_plans && tunable &&
                                         item->query->asked->mode == PRETUNE__MODE__WAIT);
}

static void ask_tier(struct item *item)
{
    item->tier_waiter.done = on_fetched;
    if (!is_for_tier(item) || !sync_fetch(item->slot, &item->tier_waiter))
        serve_any_size(item);
}

static void advance_line(struct query *query)
{
    while (query->next_in_line < query->asked->n_problems) {
        struct item *item = &query->items[query->next_in_line];
        if (item->key.type && item->stage == ITEM_LOADING)
            return;
        query->next_in_line++;
        if (item->key.type && item->stage == ITEM_IN_LINE)
            ask_tier(item);
    }
}

/* Jobs are queued in the query's order, whichever slots were in memory. A hit waits for nothing. */
static void on_slot_loaded(struct slot_waiter *slot_waiter, const struct error *error)
{
    struct item *item = CONTAINER_OF(slot_waiter, struct item, slot_waiter);
    struct query *query = item->query;
    bool may_tune = !error && query->asked->mode != PRETUNE__MODE__LOOKUP &&
                    !hit_check_is_complete(item->slot->entry, &item->requirements);

    query->holders++;
    item->stage = may_tune ? ITEM_IN_LINE : ITEM_UNDER_WAY;
    if (error)
        refuse(item, error);
    else if (!may_tune)
        ask_tier(item);
    advance_line(query);
    release(query);
}

static void look_up(struct item *item)
{
    const Pretune__Environment *environment = &item->query->target.environment;

    item->requirements = target_requirements(&item->query->target, item->query->asked,
                                             item->to.position - 1, &item->key);
    item->slot = index_hold(environment, item->key.type, item->key.canonical);
    item->slot_waiter.on_loaded = on_slot_loaded;
    if (index_load(item->slot, &item->slot_waiter))
        on_slot_loaded(&item->slot_waiter, NULL);
}

static void on_inventory(struct inventory_waiter *slot_waiter, const struct error *failure)
{
    struct query *query = CONTAINER_OF(slot_waiter, struct query, slot_waiter);
    struct error error;

    if (!failure && target_resolve(&query->target, query->asked, query->exchange.account, &error)) {
        for_each_open_item(query, look_up);
        return;
    }
    exchange_refuse(&query->exchange, 0, failure ? failure : &error);
    for_each_open_item(query, close_item);
}

static void on_deadline(uv_timer_t *timer)
{
    struct query *query = CONTAINER_OF(timer, struct query, deadline);

    query->expired = true;
    for_each_open_item(query, stop_waiting);
}

static void on_abandoned(struct exchange *exchange)
{
    for_each_open_item(CONTAINER_OF(exchange, struct query, exchange), close_item);
}

/* What is impossible or empty is answered here, before any GPU is asked for. */
static void read_item(struct query *query, size_t index)
{
    struct item *item = &query->items[index];
    struct error error;

    item->query = query;
    item->to = (struct addressee){&query->exchange, query->asked, .position = (uint32_t)index + 1};
    if (!key_read(query->asked->problems[index], &item->key, &error)) {
        answer_refusal(&item->to, &error);
        return;
    }
    if (item->key.has_empty_tensor) {
        answer_empty(&item->to, &item->key);
        key_free(&item->key);
        return;
    }
    query->holders++;
    quotas_take(query->exchange.account, QUOTA_PROBLEMS, 1);
}

static bool are_particulars_valid(const Pretune__Query *asked)
{
    bool valid = (!asked->n_efforts || asked->n_efforts == asked->n_problems) &&
                 (!asked->n_generations || asked->n_generations == asked->n_problems);

    for (size_t i = 0; i < asked->n_efforts; i++)
        valid &= (unsigned)asked->efforts[i] <= EFFORT_EXHAUSTIVE;
    for (size_t i = 0; i < asked->n_generations; i++)
        valid &= asked->generations[i] <= MAX_GENERATION;
    return valid;
}

static bool retunes(const Pretune__Query *asked)
{
    for (size_t i = 0; i < asked->n_generations; i++)
        if (asked->generations[i] > 0)
            return true;
    return false;
}

static bool check_query(const Pretune__Query *asked, const struct account *user,
                        struct error *error)
{
    if (asked->n_problems == 0 || asked->n_problems > MAX_BATCH)
        return fail(error, STATUS_INVALID, "a query takes 1 to %d problems, not %zu", MAX_BATCH,
                    asked->n_problems);
    if ((unsigned)asked->mode > PRETUNE__MODE__BACKGROUND ||
        (unsigned)asked->effort > EFFORT_EXHAUSTIVE)
        return fail(error, STATUS_INVALID, "mode %d or effort %d is not one that this daemon knows",
                    (int)asked->mode, (int)asked->effort);
    if (!are_particulars_valid(asked))
        return fail(error, STATUS_INVALID,
                    "a query's efforts and generations must be known ones, and one to a problem");
    return quotas_check(user, QUOTA_PROBLEMS, asked->n_problems, error);
}

bool query_is_silent(const Pretune__Query *asked)
{
    return asked->silent && asked->mode == PRETUNE__MODE__LOOKUP;
}

void query_begin(struct connection *connection, Pretune__Request *request)
{
    const Pretune__Query *asked = request->query;
    struct error error;
    bool valid = check_query(asked, connection->account, &error);
    size_t count = valid ? asked->n_problems : 0;
    struct query *query = must(calloc(1, sizeof *query + count * sizeof query->items[0]));

    exchange_begin(&query->exchange, connection, request);
    query->exchange.on_abandoned = on_abandoned;
    query->slot_waiter.on_known = on_inventory;
    query->asked = asked;
    query->holders = 1;
    if (valid && retunes(asked))
        valid = exchange_may_change(&query->exchange, "tuning afresh", &error);
    if (query_is_silent(asked))
        exchange_silence(&query->exchange);
    if (!valid)
        exchange_refuse(&query->exchange, 0, &error);
    for (size_t i = 0; valid && i < count; i++)
        read_item(query, i);
    if (query->holders > 1)
        inventory_await(&query->slot_waiter);
    if (query->holders > 1 && asked->mode == PRETUNE__MODE__WAIT && asked->deadline_ms > 0) {
        uv_timer_init(uv_default_loop(), &query->deadline);
        uv_timer_start(&query->deadline, on_deadline, asked->deadline_ms, 0);
    }
    release(query);
}
