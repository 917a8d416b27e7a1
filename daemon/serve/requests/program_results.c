#include "daemon/serve/requests/program_results.h"

#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/cache/changes.h"
#include "daemon/policy/record_validate.h"
#include "daemon/policy/stored_plans.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "daemon/schedule/gpus/target.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

struct keeping {
    struct exchange exchange;
    const Pretune__KeepRequest *asked;
    struct problem_key key;
    struct target target;
    struct slot *slot;
    struct inventory_waiter inventory_waiter;
    struct slot_waiter slot_waiter;
    Pretune__Record *record; /* its entry is what is to be kept */
};

static void end(void *context, const struct error *error)
{
    struct keeping *keeping = context;

    if (error)
        log_debug("nothing is kept of a program's miss: %s", error->message);
    if (keeping->slot)
        index_release(keeping->slot);
    key_free(&keeping->key);
    message_free(keeping->record);
    exchange_end(&keeping->exchange);
    quotas_return(keeping->exchange.account, QUOTA_ACTIONS, 1);
    free(keeping);
}

/* ---- Storing ---- */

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
    const Pretune__Entry *supplied = ((struct keeping *)context)->record->entry;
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

/* Only the candidates, the plans and the cost are taken, and they pass a bundle's checks. */
static void store(struct keeping *keeping, const Pretune__Entry *given,
                  Pretune__Environment *environment)
{
    Pretune__Record record = PRETUNE__RECORD__INIT;
    Pretune__Entry entry = PRETUNE__ENTRY__INIT;
    struct error error;

    entry.type = (char *)keeping->key.type->name;
    entry.problem = keeping->key.canonical;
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
    keeping->record = record_validate(packed, &error);
    free(packed.data);
    if (keeping->record)
        changes_from_program(keeping->slot, merge, end, keeping);
    else
        end(keeping, &error);
}

static void store_supplied(struct keeping *keeping)
{
    const Pretune__Entry *supplied = keeping->asked->entry;

    for (size_t i = 0; i < supplied->n_plans; i++)
        supplied->plans[i]->from_program = true;
    store(keeping, supplied, &keeping->target.environment);
}

/* ---- Building, for another uid ---- */

static void on_built(void *context, struct one_off_result result, const struct error *error)
{
    struct keeping *keeping = context;

    keeping->slot->is_being_built = false;
    if (error || result.entry->n_plans == 0)
        end(keeping, error);
    else
        store(keeping, result.entry, result.entry->environment);
}

static void build(struct keeping *keeping)
{
    const Pretune__Query *query = keeping->asked->query;
    struct slot *slot = keeping->slot;
    struct requirements requirements =
        target_requirements(&keeping->target, query, 0, &keeping->key);
    struct error ignored;

    if (keeping->asked->entry->n_plans == 0 || slot->is_being_built ||
        !target_can_tune(&keeping->target, &ignored)) {
        end(keeping, NULL);
        return;
    }
    struct placement placement =
        placement_without_context(target_placement(&keeping->target, query));
    requirements.effort = EFFORT_HEURISTIC;
    requirements.first_only = true;
    slot->is_being_built = true;
    scheduler_request(slot, &placement, &requirements, PRIORITY_BATCH, on_built, keeping);
    /* The job may take minutes to start, and needs nothing more of the request. */
    exchange_end(&keeping->exchange);
}

/* ---- The request ---- */

static void on_slot_loaded(struct slot_waiter *waiter, const struct error *error)
{
    struct keeping *keeping = CONTAINER_OF(waiter, struct keeping, slot_waiter);

    if (error)
        end(keeping, error);
    else if (keeping->exchange.account->uid == geteuid())
        store_supplied(keeping);
    else
        build(keeping);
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
    struct keeping *keeping = CONTAINER_OF(waiter, struct keeping, inventory_waiter);
    struct target *target = &keeping->target;
    struct error error;

    if (failure ||
        !target_resolve(target, keeping->asked->query, keeping->exchange.account, &error) ||
        !check_gpu(keeping->asked->entry->environment, &target->environment, &error)) {
        end(keeping, failure ? failure : &error);
        return;
    }
    keeping->slot = index_hold(&target->environment, keeping->key.type, keeping->key.canonical);
    keeping->slot_waiter.on_loaded = on_slot_loaded;
    if (index_load(keeping->slot, &keeping->slot_waiter))
        on_slot_loaded(&keeping->slot_waiter, NULL);
}

static bool check(struct keeping *keeping, struct error *error)
{
    const Pretune__KeepRequest *asked = keeping->asked;

    if (!asked->query || asked->query->n_problems != 1 || !asked->entry ||
        asked->entry->n_candidates == 0)
        return fail(error, STATUS_INVALID, "it takes one problem and its candidates");
    return quotas_check(keeping->exchange.account, QUOTA_ACTIONS, 0, error) &&
           key_read(asked->query->problems[0], &keeping->key, error) &&
           (((keeping->key.type->class & (CLASS_GRAPH | CLASS_CAPTURED)) &&
             !keeping->key.has_empty_tensor) ||
            fail(error, STATUS_INVALID, "the problem is no graph of cuDNN's"));
}

void program_results_begin(struct connection *connection, Pretune__Request *request)
{
    struct keeping *keeping = NEW(struct keeping);
    struct error error;

    quotas_take(connection->account, QUOTA_ACTIONS, 1);
    exchange_begin(&keeping->exchange, connection, request);
    exchange_silence(&keeping->exchange);
    keeping->asked = request->keep;
    keeping->inventory_waiter.on_known = on_inventory;
    if (check(keeping, &error))
        inventory_await(&keeping->inventory_waiter);
    else
        end(keeping, &error);
}
