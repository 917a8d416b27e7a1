#include "daemon/cache/changes.h"

#include <utlist.h>

#include "daemon/base/channel.h"
#include "daemon/base/log.h"
#include "daemon/db/db_tasks.h"
#include "daemon/db/merge/lifts.h"
#include "daemon/db/peers/notices.h"
#include "daemon/db/tables/backlog_sql.h"
#include "daemon/db/tables/ban_sql.h"
#include "daemon/db/tables/kernel_cache_sql.h"
#include "daemon/db/tables/tier_sql.h"
#include "daemon/policy/pins_and_bans.h"
#include "daemon/policy/result_order.h"
#include "daemon/policy/stored_plans.h"
#include "proto/base/memory.h"
#include "proto/result/candidate.h"
#include "proto/wire/message.h"

struct change {
    struct db_task task;
    struct slot *slot; /* held */
    change_done *done;
    void *context;
    Pretune__Entry *entry; /* the new entry; for a ban, the key with the ban as its candidate */
    char *origin;          /* of a ban */

    /* The rest is only for a change of the entry. */
    change_maker *make;
    bool is_from_program;
    int64_t entry_id;
    struct slot_waiter waiter;
    uint64_t notice_position;   /* notices_position() when the entry was made */
    bool is_overtaken;          /* another daemon has changed the key since then */
    struct error failure;       /* why no entry could be made */
    struct change *prev, *next; /* in slot->changes */
};

static struct change *new_change(struct slot *slot, struct db_task task, change_done *done,
                                 void *context)
{
    struct change *change = NEW(struct change);

    *change = (struct change){task, slot, .done = done, .context = context};
    index_hold_again(slot);
    return change;
}

static void end_change(struct change *change, const struct error *error)
{
    if (change->done)
        change->done(change->context, error);
    else if (error)
        log_error("cannot store a ban: %s", error->message);
    index_release(change->slot);
    message_free(change->entry);
    free(change->origin);
    free(change);
}

/* ---- Changing the entry ----
 *
 * 1. queue_entry() appends the change to the slot's list, where it waits until it is the first.
 * 2. make_entry() waits until the slot is up to date, and has the caller make the entry.
 * 3. write_entry() stores it, on the writer's thread, unless another daemon has changed the key.
 * 4. on_entry_written() goes back to step 2 in that case. Otherwise it puts the entry into the
 *    slot, starts the slot's next change, and ends this one. */

static void make_entry(struct slot_waiter *waiter, const struct error *error);
static void write_entry(struct db_task *task, struct db *db);
static void on_entry_written(struct db_task *task, const struct error *error);

static void queue_entry(struct slot *slot, change_maker *make, bool is_from_program,
                        change_done *done, void *context)
{
    struct db_task task = {write_entry, on_entry_written, .durable = !is_from_program,
                           .may_repeat = true};
    struct change *change = new_change(slot, task, done, context);

    change->make = make;
    change->is_from_program = is_from_program;
    change->waiter.on_loaded = make_entry;
    DL_APPEND(slot->changes, change);
    if (slot->changes == change)
        make_entry(&change->waiter, NULL);
}

void changes_store_entry(struct slot *slot, change_maker *make, change_done *done, void *context)
{
    queue_entry(slot, make, false, done, context);
}

void changes_store_program_entry(struct slot *slot, change_maker *make, change_done *done,
                                 void *context)
{
    queue_entry(slot, make, true, done, context);
}

/* A change without an entry, or one that has failed, still submits its task, so that it ends later
 * and in its order. */
static void make_entry(struct slot_waiter *waiter, const struct error *error)
{
    struct change *change = CONTAINER_OF(waiter, struct change, waiter);
    struct slot *slot = change->slot;

    notices_follow();
    if (!error && !index_load(slot, waiter))
        return;
    change->notice_position = notices_position();
    change->entry = error ? NULL : change->make(change->context, slot);
    if (error)
        change->failure = *error;
    else if (change->is_overtaken && !change->entry)
        error_set(&change->failure, STATUS_FAILED,
                  "the entry has just been changed through another daemon; ask again");
    pins_and_bans_apply(change->entry, &slot->bans);
    change->task.only_reads = !change->entry;
    db_tasks_submit(&change->task);
}

static bool loses_to(const struct change *change, const Pretune__Entry *stored)
{
    return stored && result_order_by_origin(stored, change->entry) < 0 &&
           !result_order_extends(change->entry, stored);
}

/* Leaves in `change->entry` whichever of the new and the stored entry wins, with the plans of the
 * other that it can use. */
static void write_entry(struct db_task *task, struct db *db)
{
    struct change *change = (struct change *)task;
    Pretune__Entry *made = change->entry;

    change->is_overtaken =
        made && !db->failed &&
        notices_mention(change->notice_position, notices_hash(made->environment, made->problem));
    if (!made || change->is_overtaken)
        return;
    int64_t environment_id = environment_sql_write(db, made->environment);
    Pretune__Entry *stored =
        entry_sql_read_entry(db, entry_sql_find_entry(db, environment_id, made->problem), true);
    if (db->failed) {
        message_free(stored);
        return;
    }
    lifts_apply_to(db, made);
    if (made->topology)
        kernel_cache_sql_write(db, made);
    message_free(made->topology);
    made->topology = NULL;
    Pretune__Entry *loser = loses_to(change, stored) ? made : stored;
    change->entry = loser == made ? stored : made;
    if (loser)
        stored_plans_adopt(change->entry, loser);
    message_free(loser);
    change->entry_id = entry_sql_write_entry(db, environment_id, change->entry);
    if (!change->is_from_program)
        backlog_sql_close_covered(db, change->entry);
    if (change->is_from_program && change->entry->effort == EFFORT_HEURISTIC &&
        change->entry->stale)
        tier_sql_mark(db, change->entry, SHARING_NEVER);
}

static void on_entry_written(struct db_task *task, const struct error *error)
{
    struct change *change = (struct change *)task;
    struct slot *slot = change->slot;

    if (!error && change->is_overtaken) {
        message_free(change->entry);
        make_entry(&change->waiter, NULL);
        return;
    }
    if (change->failure.status != STATUS_OK)
        error = &change->failure;
    if (!error && change->entry) {
        index_set_entry(slot, change->entry, change->entry_id);
        change->entry = NULL;
    }
    DL_DELETE(slot->changes, change);
    if (slot->changes)
        make_entry(&slot->changes->waiter, NULL);
    end_change(change, error);
}

/* ---- Adding a ban: changes_add_ban(), write_ban() on the writer's thread, on_ban_written() ----
 */

static void write_ban(struct db_task *task, struct db *db);
static void on_ban_written(struct db_task *task, const struct error *error);

static Pretune__Entry *key_with_ban(const struct slot *slot,
                                    const Pretune__Environment *environment,
                                    Pretune__Candidate *ban)
{
    Pretune__Entry key = PRETUNE__ENTRY__INIT;

    key.type = (char *)slot->type->name;
    key.problem = (char *)slot->problem;
    key.environment = (Pretune__Environment *)environment;
    key.n_candidates = 1;
    key.candidates = &ban;
    return must(message_copy(&key.base));
}

void changes_add_ban(struct slot *slot, const Pretune__Environment *environment,
                     const Pretune__Candidate *ban, const char *origin, change_done *done,
                     void *context)
{
    struct db_task task = {write_ban, on_ban_written, .durable = true, .may_repeat = true};
    struct change *change = new_change(slot, task, done, context);
    Pretune__Candidate *copy = must(message_copy(&ban->base));

    APPEND(slot->bans.items, slot->bans.count) = copy;
    slot->unwritten_bans++;
    pins_and_bans_apply(slot->entry, &slot->bans);
    change->origin = must_strdup(origin);
    change->entry = key_with_ban(slot, environment, copy);
    db_tasks_submit(&change->task);
}

static void write_ban(struct db_task *task, struct db *db)
{
    struct change *change = (struct change *)task;

    ban_sql_write(db, change->entry, change->origin);
}

static void on_ban_written(struct db_task *task, const struct error *error)
{
    struct change *change = (struct change *)task;

    change->slot->unwritten_bans -= !error;
    end_change(change, error);
}
