#include "daemon/serve/requests/action/pin_ban.h"

#include <sys/param.h>

#include "daemon/base/log.h"
#include "daemon/cache/changes.h"
#include "daemon/db/merge/lifts.h"
#include "daemon/policy/hit_check.h"
#include "daemon/policy/pins_and_bans.h"
#include "daemon/policy/stored_plans.h"
#include "daemon/serve/requests/action/named_choice.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

static job_done choose_pin, measure_choice, on_measured, ban_choice, on_searched_again;
static void read_lifted_pin(struct db_task *task, struct db *db);
static void on_lifted_pin_read(struct db_task *task, const struct error *error);
static change_maker add_pin, copy_if_unbanned;
static change_done on_pinned, on_banned;
static void lift(struct db_task *task, struct db *db);
static void on_lifted(struct db_task *task, const struct error *error);
static void on_reread(struct db_task *task, const struct error *error);

static void respond_changed(void *context, const struct error *error)
{
    struct action *action = context;
    Pretune__Response response = PRETUNE__RESPONSE__INIT;
    Pretune__Changed changed = PRETUNE__CHANGED__INIT;

    changed.count = action->count;
    response.body_case = PRETUNE__RESPONSE__BODY_CHANGED;
    response.changed = &changed;
    if (error)
        action_refuse(action, error);
    else
        action_respond(action, &response);
}

/* Has the database's writer do `work` on action->subject. */
static void submit(struct action *action, void (*work)(struct db_task *task, struct db *db),
                   void (*done)(struct db_task *task, const struct error *error))
{
    if (!action->subject)
        action->subject = index_key_of(action->slot);
    action->task = (struct db_task){work, done, .durable = true, .may_repeat = true};
    db_tasks_submit(&action->task);
}

/* ---- Pinning: tune, choose, measure a named choice, and store the pin ---- */

/* The problem is tuned first if need be, since the rest of the ranking serves the requests that the
 * pinned candidate cannot. */
void pin_ban_pin(struct action *action)
{
    if (hit_check_has_answer(action->slot->entry, &action->requirements))
        choose_pin(action, (struct one_off_result){0}, NULL);
    else
        action_run(action, &action->requirements, choose_pin);
}

static void choose_pin(void *context, struct one_off_result result, const struct error *error)
{
    struct action *action = context;
    const Pretune__Entry *entry = action->slot->entry;

    (void)result;
    if (error) {
        action_refuse(action, error);
        return;
    }
    size_t place = hit_check_served_place(entry, &action->requirements.constraints);
    if (*action->asked->engine) {
        action_list_engines(action, measure_choice);
    } else if (place == 0) {
        action_answer(action, entry);
    } else {
        action->chosen = must(message_copy(&entry->candidates[place - 1]->base));
        submit(action, read_lifted_pin, on_lifted_pin_read);
    }
}

void pin_ban_measure_choice(struct action *action)
{
    action_list_engines(action, measure_choice);
}

static void measure_choice(void *context, struct one_off_result result, const struct error *failure)
{
    struct action *action = context;
    const Pretune__Entry *entry = action->slot->entry;
    struct requirements requirements = action->requirements;
    struct error error;

    if (!failure)
        action->chosen =
            named_choice_candidate(action->asked, result.engines, action->slot, &error);
    if (!action->chosen) {
        action_refuse(action, failure ? failure : &error);
        return;
    }
    requirements.chosen = action->chosen;
    if (entry && action->asked->action == PRETUNE__ACTION__PIN)
        requirements.effort = MAX(requirements.effort, entry->effort);
    action_run(action, &requirements, on_measured);
}

/* Answers with the measurement, unless this is a pin and the choice has passed. */
static void on_measured(void *context, struct one_off_result result, const struct error *error)
{
    struct action *action = context;

    if (error) {
        action_refuse(action, error);
    } else if (action->asked->action == PRETUNE__ACTION__MEASURE ||
               hit_check_served_place(result.entry, &action->requirements.constraints) != 1) {
        action_answer(action, result.entry);
    } else {
        action->found = must(message_copy(&result.entry->base));
        submit(action, read_lifted_pin, on_lifted_pin_read);
    }
}

/* A lifted pin may be from a node whose clock is fast, and the new pin has to be later still. */
static void read_lifted_pin(struct db_task *task, struct db *db)
{
    struct action *action = (struct action *)task;

    action->lifted_pin_unix_ms = lifts_read_pin_time(db, action->subject);
}

static void on_lifted_pin_read(struct db_task *task, const struct error *error)
{
    struct action *action = (struct action *)task;

    if (error)
        action_refuse(action, error);
    else
        changes_store_entry(action->slot, add_pin, on_pinned, action);
}

static Pretune__Entry *add_pin(void *context, const struct slot *slot)
{
    struct action *action = context;

    if (!slot->entry)
        return NULL;
    Pretune__Entry *entry = must(message_copy(&slot->entry->base));
    pins_and_bans_pin(entry, action->found ? action->found->candidates[0] : action->chosen);
    const Pretune__Candidate *pinned = pins_and_bans_pinned(entry);
    if (!pinned || pinned->outcome != OUTCOME_RANKED) {
        message_free(entry);
        return NULL;
    }
    if (action->found)
        stored_plans_adopt(entry, action->found);
    entry->pinned_unix_ms =
        MAX(clock_unix_ms(), MAX(entry->pinned_unix_ms, action->lifted_pin_unix_ms) + 1);
    action->count = 1;
    return entry;
}

static void on_pinned(void *context, const struct error *error)
{
    static const struct error lost = {
        STATUS_FAILED, "the entry was cleared or has rejected that choice; nothing was pinned"};
    struct action *action = context;

    if (error || action->count == 0) {
        action_refuse(action, error ? error : &lost);
        return;
    }
    log_info("uid %u pinned %s for %.300s", action->exchange.account->uid, action->chosen->algo,
             action->slot->problem);
    action_answer(action, action->slot->entry);
}

/* ---- Banning: list the engines, store the ban, and search again ---- */

void pin_ban_ban(struct action *action)
{
    action_list_engines(action, ban_choice);
}

static bool is_banned_already(const struct slot *slot, const Pretune__Candidate *pattern)
{
    for (size_t i = 0; i < slot->bans.count; i++)
        if (candidate_same(slot->bans.items[i], pattern))
            return true;
    return false;
}

static void ban_choice(void *context, struct one_off_result result, const struct error *failure)
{
    struct action *action = context;
    const Pretune__Candidate *pinned = pins_and_bans_pinned(action->slot->entry);
    struct error error;
    char reason[64];

    if (!failure)
        action->chosen = named_choice_pattern(action->asked, result.engines, action->slot, &error);
    if (!action->chosen) {
        action_refuse(action, failure ? failure : &error);
    } else if (pinned && candidate_matches(pinned, action->chosen)) {
        error_set(&error, STATUS_INVALID, "that choice of %s is pinned; unpin it first",
                  pinned->algo);
        action_refuse(action, &error);
    } else if (is_banned_already(action->slot, action->chosen)) {
        respond_changed(action, NULL);
    } else {
        Pretune__Candidate ban = *action->chosen;
        snprintf(reason, sizeof reason, "banned by uid %u", action->exchange.account->uid);
        ban.outcome = OUTCOME_EXCLUDED;
        ban.reason = reason;
        log_info("%.300s: %s is %s", action->slot->problem, ban.algo, reason);
        changes_add_ban(action->slot, result.engines->environment, &ban, "an operator", on_banned,
                        action);
    }
}

static void on_banned(void *context, const struct error *error)
{
    struct action *action = context;
    const Pretune__Entry *entry = action->slot->entry;

    action->count = 1;
    if (error || !entry || !entry->stale) {
        respond_changed(action, error);
        return;
    }
    action->requirements.effort = entry->effort;
    action_run(action, &action->requirements, on_searched_again);
}

/* The ban holds even if the search for what takes its place has failed. */
static void on_searched_again(void *context, struct one_off_result result,
                              const struct error *error)
{
    (void)result;
    (void)error;
    respond_changed(context, NULL);
}

/* ---- Lifting: write the lift, read the slot again, and store the entry ---- */

void pin_ban_unpin(struct action *action)
{
    action->count = pins_and_bans_pinned(action->slot->entry) != NULL;
    submit(action, lift, on_lifted);
}

void pin_ban_unban(struct action *action)
{
    struct candidates lifted = named_choice_bans(action->asked, action->slot);

    action->subject = index_key_of(action->slot);
    action->subject->candidates = lifted.items;
    action->count = action->subject->n_candidates = lifted.count;
    submit(action, lift, on_lifted);
}

static void lift(struct db_task *task, struct db *db)
{
    struct action *action = (struct action *)task;

    if (action->asked->action == PRETUNE__ACTION__UNPIN)
        lifts_unpin(db, action->subject);
    else
        lifts_unban(db, action->subject);
}

/* The bans are taken out of the slot by hand, since reading it again keeps those that could not be
 * stored. The empty task waits for that reading. */
static void on_lifted(struct db_task *task, const struct error *error)
{
    struct action *action = (struct action *)task;

    if (error) {
        action_refuse(action, error);
        return;
    }
    for (size_t i = 0; i < action->subject->n_candidates; i++)
        candidates_remove(&action->slot->bans, action->subject->candidates[i]);
    index_refresh_slot(action->slot);
    submit(action, NULL, on_reread);
}

static void on_reread(struct db_task *task, const struct error *error)
{
    struct action *action = (struct action *)task;

    (void)error;
    changes_store_entry(action->slot, copy_if_unbanned, respond_changed, action);
}

/* After an unban the entry is stored again, so that its rows show only the bans that are left. */
static Pretune__Entry *copy_if_unbanned(void *context, const struct slot *slot)
{
    const struct action *action = context;

    return slot->entry && action->subject->n_candidates > 0 ? must(message_copy(&slot->entry->base))
                                                            : NULL;
}
