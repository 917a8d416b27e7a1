/* This file stores what a program has made of a miss, so that the next run is warm before anything
 * is tuned. The library's suggestions become a provisional entry, and a compiled plan is stored
 * with it. The request gets no response. Its steps run on the loop:
 *
 *   1. Check the request, wait for the inventory, and load the slot.
 *   2. A plan is GPU code, so it is taken only from a client with the daemon's uid. For any other,
 *      a worker without a CUDA context asks the library and builds the plan itself.
 *   3. Validate the result, and merge it into the slot's entry. */
#include "daemon/serve/requests/handlers.h"

#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/cache/changes.h"
#include "daemon/policy/hit_check.h"
#include "daemon/policy/record_validate.h"
#include "daemon/policy/stored_plans.h"
#include "daemon/schedule/gpus/target.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

struct program_results {
    struct exchange exchange;
    const Pretune__KeepRequest *asked;
    struct problem_key key;
    struct target target;
    struct slot *slot;
    struct inventory_waiter inventory_waiter;
    struct slot_waiter slot_waiter;
    Pretune__Record *record; /* its entry is what is to be stored */
};

static void on_inventory(struct inventory_waiter *waiter, const struct error *failure);
static void on_slot_loaded(struct slot_waiter *waiter, const struct error *error);
static void build(struct program_results *results);
static job_done on_built;
static void store_entry(struct program_results *results, const Pretune__Entry *given,
                        Pretune__Environment *environment);

static void end(void *context, const struct error *error)
{
    struct program_results *results = context;

    if (error)
        log_debug("nothing is kept of a program's miss: %s", error->message);
    if (results->slot)
        index_release(results->slot);
    key_free(&results->key);
    message_free(results->record);
    exchange_end(&results->exchange);
    quotas_return(results->exchange.account, QUOTA_ACTIONS, 1);
    free(results);
}

/* ---- 1. The request ---- */

static bool check(struct program_results *results, struct error *error)
{
    const Pretune__KeepRequest *asked = results->asked;

    if (!asked->query || asked->query->n_problems != 1 || !asked->entry ||
        asked->entry->n_candidates == 0)
        return fail(error, STATUS_INVALID, "it takes one problem and its candidates");
    return quotas_check(results->exchange.account, QUOTA_ACTIONS, 0, error) &&
           key_read(asked->query->problems[0], &results->key, error) &&
           (((results->key.type->class & (CLASS_GRAPH | CLASS_CAPTURED)) &&
             !results->key.has_empty_tensor) ||
            fail(error, STATUS_INVALID, "the problem is no graph of cuDNN's"));
}

void program_results_begin(struct connection *connection, Pretune__Request *request)
{
    struct program_results *results = NEW(struct program_results);
    struct error error;

    quotas_take(connection->account, QUOTA_ACTIONS, 1);
    exchange_begin(&results->exchange, connection, request);
    exchange_silence(&results->exchange);
    results->asked = request->keep;
    results->inventory_waiter.on_known = on_inventory;
    if (check(results, &error))
        inventory_await(&results->inventory_waiter);
    else
        end(results, &error);
}

/* A daemon with a device profile answers for any GPU, but a plan fits only the one it is from. */
static bool check_gpu(const Pretune__Environment *programs, const Pretune__Environment *own,
                      struct error *error)
{
    return (programs && strcmp(programs->gpu, own->gpu) == 0 &&
            programs->compute_capability == own->compute_capability &&
            programs->sm_count == own->sm_count && programs->profile == own->profile) ||
           fail(error, STATUS_INVALID, "the program's GPU is not the daemon's %s", own->gpu);
}

static void on_inventory(struct inventory_waiter *waiter, const struct error *failure)
{
    struct program_results *results =
        CONTAINER_OF(waiter, struct program_results, inventory_waiter);
    struct target *target = &results->target;
    struct error error;

    if (failure ||
        !target_resolve(target, results->asked->query, results->exchange.account, &error) ||
        !check_gpu(results->asked->entry->environment, &target->environment, &error)) {
        end(results, failure ? failure : &error);
        return;
    }
    results->slot = index_hold(&target->environment, results->key.type, results->key.canonical);
    results->slot_waiter.on_loaded = on_slot_loaded;
    if (index_load(results->slot, &results->slot_waiter))
        on_slot_loaded(&results->slot_waiter, NULL);
}

static void on_slot_loaded(struct slot_waiter *waiter, const struct error *error)
{
    struct program_results *results = CONTAINER_OF(waiter, struct program_results, slot_waiter);
    const Pretune__Entry *supplied = results->asked->entry;

    if (error) {
        end(results, error);
    } else if (results->exchange.account->uid != geteuid()) {
        build(results);
    } else {
        for (size_t i = 0; i < supplied->n_plans; i++)
            supplied->plans[i]->from_program = true;
        store_entry(results, supplied, &results->target.environment);
    }
}

/* ---- 2. Building the plan, for another uid ---- */

static void build(struct program_results *results)
{
    const Pretune__Query *query = results->asked->query;
    struct slot *slot = results->slot;
    struct requirements requirements =
        target_requirements(&results->target, query, 0, &results->key);
    struct error ignored;

    if (results->asked->entry->n_plans == 0 || slot->is_being_built ||
        !target_can_tune(&results->target, &ignored)) {
        end(results, NULL);
        return;
    }
    struct placement placement =
        placement_without_context(target_placement(&results->target, query));
    requirements.effort = EFFORT_HEURISTIC;
    requirements.first_only = true;
    slot->is_being_built = true;
    scheduler_request(slot, &placement, &requirements, PRIORITY_BATCH, on_built, results);
    /* The job may take minutes to start, and needs nothing more of the request. */
    exchange_end(&results->exchange);
}

static void on_built(void *context, struct one_off_result result, const struct error *error)
{
    struct program_results *results = context;

    results->slot->is_being_built = false;
    if (error || result.entry->n_plans == 0)
        end(results, error);
    else
        store_entry(results, result.entry, result.entry->environment);
}

/* ---- 3. Storing ---- */

static bool is_from_search(const Pretune__Entry *entry)
{
    return entry->stock && entry->stock->search_ms > 0;
}

/* A later program's list replaces an earlier one's, unless only the earlier was timed. */
static bool replaces(const Pretune__Entry *supplied, const Pretune__Entry *stored)
{
    static const struct requirements least = {.effort = EFFORT_HEURISTIC};

    return supplied->stock && (!stored || (hit_check_is_provisional(stored, &least) &&
                                           is_from_search(supplied) >= is_from_search(stored)));
}

static Pretune__Entry *merge(void *context, const struct slot *slot)
{
    const Pretune__Entry *supplied = ((struct program_results *)context)->record->entry;
    const Pretune__Entry *stored = slot->entry;
    bool is_new = replaces(supplied, stored);

    if (!is_new && (!stored || supplied->n_plans == 0))
        return NULL;
    Pretune__Entry *merged = must(message_copy(is_new ? &supplied->base : &stored->base));
    if (stored) {
        stored_plans_adopt(merged, is_new ? stored : supplied);
        merged->generation = stored->generation;
        merged->created_unix_ms = stored->created_unix_ms;
        merged->revision = stored->revision + is_new;
    }
    return merged;
}

/* Takes only the candidates, the plans and the cost from `given`. They have to pass the same checks
 * as a record of a bundle. */
static void store_entry(struct program_results *results, const Pretune__Entry *given,
                        Pretune__Environment *environment)
{
    Pretune__Record record = PRETUNE__RECORD__INIT;
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;
    struct error error;

    entry.type = (char *)results->key.type->name;
    entry.problem = results->key.canonical;
    entry.environment = environment;
    entry.effort = EFFORT_HEURISTIC;
    entry.stale = true;
    entry.created_unix_ms = clock_unix_ms();
    entry.n_candidates = given->n_candidates;
    entry.candidates = given->candidates;
    entry.n_plans = given->n_plans;
    entry.plans = given->plans;
    entry.stock = given->stock;
    record.entry = &entry;

    ProtobufCBinaryData packed = message_pack(&record.base);
    results->record = record_validate(packed, &error);
    free(packed.data);
    if (results->record)
        changes_store_program_entry(results->slot, merge, end, results);
    else
        end(results, &error);
}
