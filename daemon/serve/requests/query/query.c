/* This file takes a query from its request to its responses, on the loop's thread. Each problem of
 * the query is an item, which goes through these steps:
 *
 *   1. The problem is parsed into its key.
 *   2. When the GPUs are known, the key's slot is loaded from the database, unless it is in memory.
 *   3. If the slot has no answer, the tier is asked, and then the kernel caches of other sizes.
 *   4. hit_or_miss.c decides whether the entry will do. If not, queue_miss.c has it tuned.
 *   5. The item gets its response and is closed. The query is freed with its last item.
 *
 * If the client leaves, the open items are closed at whichever step they are, unless the query is
 * silent. */

#include "daemon/cache/counts.h"
#include "daemon/db/kernel_cache_lookup.h"
#include "daemon/policy/hit_check.h"
#include "daemon/policy/pins_and_bans.h"
#include "daemon/schedule/backlog/backlog_queue.h"
#include "daemon/schedule/gpus/target.h"
#include "daemon/serve/requests/handlers.h"
#include "daemon/serve/requests/query/hit_or_miss.h"
#include "daemon/serve/requests/query/queue_miss.h"
#include "daemon/tier/sync.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

static void on_inventory(struct inventory_waiter *waiter, const struct error *failure);
static void on_slot_loaded(struct slot_waiter *waiter, const struct error *error);
static void ask_tier(struct query_item *item);
static void on_fetched(struct sync_waiter *waiter, enum sync_outcome outcome);
static void serve_any_size(struct query_item *item);
static void on_topology_read(void *context, Pretune__Entry *ranking);
static void serve(struct query_item *item);
static void on_deadline(uv_timer_t *timer);
static void respond(struct query_item *item, const struct error *error);
static void close_item(struct query_item *item);
static void on_abandoned(struct exchange *exchange);

static void on_deadline_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct query, deadline));
}

/* Frees the query when its last holder lets go. */
static void release(struct query *query)
{
    if (--query->holders > 0)
        return;
    inventory_withdraw(&query->inventory_waiter);
    exchange_end(&query->exchange);
    if (query->deadline.loop)
        uv_close((uv_handle_t *)&query->deadline, on_deadline_closed);
    else
        free(query);
}

static void for_each_open_item(struct query *query, void (*visit)(struct query_item *item))
{
    query->holders++;
    for (size_t i = 0; i < query->asked->n_problems; i++)
        if (query->items[i].key.type)
            visit(&query->items[i]);
    release(query);
}

/* ---- 1. Reading the query ---- */

static bool are_lists_valid(const Pretune__Query *asked)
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
    if (!are_lists_valid(asked))
        return fail(error, STATUS_INVALID,
                    "a query's efforts and generations must be known ones, and one to a problem");
    return quotas_check(user, QUOTA_PROBLEMS, asked->n_problems, error);
}

/* Parses one problem. One that is invalid or empty is answered here, before any GPU is asked
 * for. */
static void read_item(struct query *query, size_t index)
{
    struct query_item *item = &query->items[index];
    struct error error;

    item->query = query;
    item->respond = respond;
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

void query_begin(struct connection *connection, Pretune__Request *request)
{
    static const Pretune__ProgramUse no_use = PRETUNE__PROGRAM_USE__INIT;
    const Pretune__Query *asked = request->query;
    struct error error;
    bool valid = check_query(asked, connection->account, &error);
    size_t count = valid ? asked->n_problems : 0;
    struct query *query = must(calloc(1, sizeof *query + count * sizeof query->items[0]));

    exchange_begin(&query->exchange, connection, request);
    query->exchange.on_abandoned = on_abandoned;
    query->inventory_waiter.on_known = on_inventory;
    query->asked = asked;
    query->use = asked->program ? asked->program : &no_use;
    query->holders = 1;
    if (valid && retunes(asked))
        valid = exchange_may_change(&query->exchange, "tuning afresh", &error);
    if (asked->silent && asked->mode == PRETUNE__MODE__LOOKUP)
        exchange_silence(&query->exchange);
    if (!valid)
        exchange_refuse(&query->exchange, &error);
    for (size_t i = 0; valid && i < count; i++)
        read_item(query, i);
    if (query->holders > 1)
        inventory_await(&query->inventory_waiter);
    if (query->holders > 1 && asked->mode == PRETUNE__MODE__WAIT && asked->deadline_ms > 0) {
        uv_timer_init(uv_default_loop(), &query->deadline);
        uv_timer_start(&query->deadline, on_deadline, asked->deadline_ms, 0);
    }
    release(query);
}

/* ---- 2. Loading the slots ---- */

static void look_up(struct query_item *item)
{
    const Pretune__Environment *environment = &item->query->target.environment;

    item->requirements = target_requirements(&item->query->target, item->query->asked,
                                             item->to.position - 1, &item->key);
    item->slot = index_hold(environment, item->key.type, item->key.canonical);
    item->slot_waiter.on_loaded = on_slot_loaded;
    if (index_load(item->slot, &item->slot_waiter))
        on_slot_loaded(&item->slot_waiter, NULL);
}

static void on_inventory(struct inventory_waiter *waiter, const struct error *failure)
{
    struct query *query = CONTAINER_OF(waiter, struct query, inventory_waiter);
    struct error error;

    if (!failure && target_resolve(&query->target, query->asked, query->exchange.account, &error)) {
        for_each_open_item(query, look_up);
        return;
    }
    exchange_refuse(&query->exchange, failure ? failure : &error);
    for_each_open_item(query, close_item);
}

/* Lets the waiting items go on, up to the first whose slot is still loading. */
static void advance_in_order(struct query *query)
{
    while (query->next_item < query->asked->n_problems) {
        struct query_item *item = &query->items[query->next_item];
        if (item->key.type && item->stage == ITEM_LOADING)
            return;
        query->next_item++;
        if (item->key.type && item->stage == ITEM_AWAITS_EARLIER)
            ask_tier(item);
    }
}

/* An item that may need a job waits for those before it, so that jobs are queued in the query's
 * order whichever slots were in memory. A hit waits for nothing. */
static void on_slot_loaded(struct slot_waiter *waiter, const struct error *error)
{
    struct query_item *item = CONTAINER_OF(waiter, struct query_item, slot_waiter);
    struct query *query = item->query;
    bool may_tune = !error && query->asked->mode != PRETUNE__MODE__LOOKUP &&
                    !hit_check_is_complete(item->slot->entry, &item->requirements);

    query->holders++;
    item->stage = may_tune ? ITEM_AWAITS_EARLIER : ITEM_UNDER_WAY;
    if (error)
        respond(item, error);
    else if (!may_tune)
        ask_tier(item);
    advance_in_order(query);
    release(query);
}

/* ---- 3. Other sources of an answer ---- */

static void ask_tier(struct query_item *item)
{
    item->tier_waiter.done = on_fetched;
    if (!hit_or_miss_needs_tier(item) || !sync_fetch(item->slot, &item->tier_waiter))
        serve_any_size(item);
}

static void on_fetched(struct sync_waiter *waiter, enum sync_outcome outcome)
{
    struct query_item *item = CONTAINER_OF(waiter, struct query_item, tier_waiter);

    (void)outcome;
    /* A query's problems wait at the same time, so each is charged with a part of the wait. */
    item->requirements.tier_waited_ms = waiter->waited_ms / (int64_t)item->query->asked->n_problems;
    serve_any_size(item);
}

/* A dynamic problem without an answer may take the candidates that its topology has at other
 * sizes. */
static void serve_any_size(struct query_item *item)
{
    if (item->key.dynamic && item->query->asked->any_size &&
        !hit_check_has_answer(item->slot->entry, &item->requirements))
        item->lookup = kernel_cache_lookup_begin(&item->query->target.environment,
                                                 item->key.canonical, on_topology_read, item);
    else
        serve(item);
}

/* Answers with the topology's ranking, after applying this problem's bans and the errata to it. It
 * returns false, and leaves the item open, if the constraints allow no candidate. */
static bool answer_from_topology(struct query_item *item, Pretune__Entry *ranking)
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
        backlog_queue_request(item->slot, target_placement(&query->target, query->asked),
                              &item->requirements, NULL);
    close_item(item);
    return true;
}

static void on_topology_read(void *context, Pretune__Entry *ranking)
{
    struct query_item *item = context;

    item->lookup = NULL;
    if (!ranking || !answer_from_topology(item, ranking))
        serve(item);
    message_free(ranking);
}

/* ---- 4. Hit or miss ---- */

static void serve(struct query_item *item)
{
    const Pretune__Query *asked = item->query->asked;
    struct error error;
    enum decision decision = hit_or_miss_decide(item, &error);

    if (!item->ranked && !asked->uncounted)
        counts_miss(&item->query->target.environment, item->slot);
    if (item->slot->other_libraries)
        item->to.other_libraries = must_strdup(item->slot->other_libraries);
    if (item->ranked && (asked->mode != PRETUNE__MODE__LOOKUP || asked->keep_missed))
        queue_miss_improve_hit(item);
    if (decision == DECISION_TUNE)
        queue_miss(item);
    else
        respond(item, decision == DECISION_ANSWER ? NULL : &error);
}

static void on_deadline(uv_timer_t *timer)
{
    struct query *query = CONTAINER_OF(timer, struct query, deadline);

    query->expired = true;
    for_each_open_item(query, queue_miss_stop_waiting);
}

/* ---- 5. Responding ---- */

/* Tells a program which choices are banned. It may come to use the library's own list, where the
 * daemon filters nothing. */
static void list_exclusions(struct query_item *item)
{
    const struct slot *slot = item->slot;
    struct candidates *excluded = &item->to.excluded;

    if (!slot || !item->query->asked->program || item->query->exchange.is_silent)
        return;
    *excluded = pins_and_bans_patterns(&slot->bans, slot->problem,
                                       slot->entry ? slot->entry->environment
                                                   : &item->query->target.environment);
    for (size_t i = 0; i < slot->bans.count; i++)
        if (slot->bans.items[i]->outcome == OUTCOME_BANNED)
            APPEND(excluded->items, excluded->count) =
                must(message_copy(&slot->bans.items[i]->base));
}

/* Answers the item from its slot's entry, or refuses it if there is an error, and closes it. */
static void respond(struct query_item *item, const struct error *error)
{
    list_exclusions(item);
    if (error) {
        answer_refusal(&item->to, error);
    } else {
        bool with_plan =
            answer_from_entry(&item->to, item->slot->entry, &item->requirements.constraints,
                              item->key.exact, item->ranked);
        if (item->ranked && !item->query->asked->uncounted)
            counts_hit(&item->query->target.environment, item->slot, with_plan && !item->had_job);
    }
    close_item(item);
}

static void close_item(struct query_item *item)
{
    queue_miss_close(item);
    sync_withdraw(&item->tier_waiter);
    if (item->lookup)
        kernel_cache_lookup_cancel(item->lookup);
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

static void on_abandoned(struct exchange *exchange)
{
    for_each_open_item(CONTAINER_OF(exchange, struct query, exchange), close_item);
}
