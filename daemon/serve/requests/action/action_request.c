/* This file has the table of actions, and the steps with which all of them begin, on the loop:
 * check the request, wait for the inventory of GPUs, and load the problem's slot. Then the action's
 * row takes over. */
#include <strings.h>

#include "daemon/serve/requests/action/inspect.h"
#include "daemon/serve/requests/action/pin_ban.h"
#include "daemon/serve/requests/handlers.h"
#include "proto/base/memory.h"

static const struct kind {
    const char *name;
    void (*begin)(struct action *action);
    enum {
        NO_ENGINE,
        ANY_ENGINE,
        ONE_ENGINE
    } takes;
    bool changes_cache;
} kinds[] = {
    [PRETUNE__ACTION__LIST_ENGINES] = {"listing engines", inspect_engines, NO_ENGINE, false},
    [PRETUNE__ACTION__EXPLAIN] = {"explaining", inspect_entry, NO_ENGINE, false},
    [PRETUNE__ACTION__MEASURE] = {"measuring a choice", pin_ban_measure_choice, ONE_ENGINE, false},
    [PRETUNE__ACTION__PIN] = {"pinning", pin_ban_pin, ANY_ENGINE, true},
    [PRETUNE__ACTION__UNPIN] = {"unpinning", pin_ban_unpin, NO_ENGINE, true},
    [PRETUNE__ACTION__BAN] = {"banning", pin_ban_ban, ONE_ENGINE, true},
    [PRETUNE__ACTION__UNBAN] = {"lifting bans", pin_ban_unban, ANY_ENGINE, true},
};

static void on_inventory(struct inventory_waiter *waiter, const struct error *failure);
static void on_slot_loaded(struct slot_waiter *waiter, const struct error *error);

static bool check_choice(const Pretune__ActionRequest *asked, const struct kind *kind,
                         struct error *error)
{
    if (*asked->engine && kind->takes == NO_ENGINE)
        return fail(error, STATUS_INVALID, "%s takes no engine", kind->name);
    if (!*asked->engine && (kind->takes == ONE_ENGINE || asked->n_knobs > 0))
        return fail(error, STATUS_INVALID, "%s needs an engine; pretune knobs lists them",
                    asked->n_knobs > 0 ? "an engine's knob" : kind->name);
    if (asked->n_knobs > MAX_KNOBS)
        return fail(error, STATUS_INVALID, "an engine has at most %d knobs", MAX_KNOBS);
    for (size_t i = 0; i < asked->n_knobs; i++)
        for (size_t k = 0; k < i; k++)
            if (strcasecmp(asked->knobs[i]->name, asked->knobs[k]->name) == 0)
                return fail(error, STATUS_INVALID, "the knob %.60s is given twice",
                            asked->knobs[i]->name);
    return true;
}

static bool check(struct action *action, struct error *error)
{
    const Pretune__ActionRequest *asked = action->asked;

    if ((size_t)asked->action >= COUNT_OF(kinds) || !kinds[asked->action].begin)
        return fail(error, STATUS_BAD_VERSION, "this daemon does not know action %d",
                    (int)asked->action);
    const struct kind *kind = &kinds[asked->action];
    if (!asked->query || asked->query->n_problems != 1 || asked->query->n_efforts > 0 ||
        asked->query->n_generations > 0 || (unsigned)asked->query->effort > EFFORT_EXHAUSTIVE)
        return fail(error, STATUS_INVALID,
                    "an action takes a query of one problem and a known effort");
    if (kind->changes_cache && !exchange_may_change(&action->exchange, kind->name, error))
        return false;
    return quotas_check(action->exchange.account, QUOTA_ACTIONS, 0, error) &&
           check_choice(asked, kind, error) &&
           key_read(asked->query->problems[0], &action->key, error) &&
           (!action->key.has_empty_tensor ||
            fail(error, STATUS_INVALID, "a tensor is empty, so the problem has no candidates"));
}

void action_request_begin(struct connection *connection, Pretune__Request *request)
{
    struct action *action = NEW(struct action);
    struct error error;

    quotas_take(connection->account, QUOTA_ACTIONS, 1);
    exchange_begin(&action->exchange, connection, request);
    action->asked = request->action;
    action->inventory_waiter.on_known = on_inventory;
    if (check(action, &error))
        inventory_await(&action->inventory_waiter);
    else
        action_refuse(action, &error);
}

static void on_inventory(struct inventory_waiter *waiter, const struct error *failure)
{
    struct action *action = CONTAINER_OF(waiter, struct action, inventory_waiter);
    const Pretune__Query *query = action->asked->query;
    struct target *target = &action->target;
    struct error error;

    if (failure || !target_resolve(target, query, action->exchange.account, &error)) {
        action_refuse(action, failure ? failure : &error);
        return;
    }
    action->requirements = target_requirements(target, query, 0, &action->key);
    action->requirements.graph = NULL;
    action->slot = index_hold(&target->environment, action->key.type, action->key.canonical);
    action->slot_waiter.on_loaded = on_slot_loaded;
    if (index_load(action->slot, &action->slot_waiter))
        on_slot_loaded(&action->slot_waiter, NULL);
}

static void on_slot_loaded(struct slot_waiter *waiter, const struct error *error)
{
    struct action *action = CONTAINER_OF(waiter, struct action, slot_waiter);

    if (error)
        action_refuse(action, error);
    else
        kinds[action->asked->action].begin(action);
}
