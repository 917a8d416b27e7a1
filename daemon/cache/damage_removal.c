#include "daemon/cache/damage_removal.h"

#include <uv.h>

#include "daemon/cache/index.h"
#include "daemon/db/db_tasks.h"
#include "daemon/db/tables/damage.h"
#include "daemon/db/tables/lift_sql.h"
#include "daemon/db/tables/loss_sql.h"
#include "proto/base/memory.h"
#include "proto/storage/checksums.h"
#include "proto/wire/message.h"

/* ---- Removing what readers have noted ----
 *
 * 1. on_noted() runs on the thread that has found damage, and wakes the loop.
 * 2. begin_removal() submits a task for the notes so far, unless one is in progress.
 * 3. remove_noted() deletes the rows, on the writer's thread.
 * 4. on_removed() refreshes their slots, and goes back to step 2 for any newer notes. */

static struct {
    struct db_task task;
    const struct damage_note *notes;
    size_t count;          /* of the notes that it deals with; 0 if no removal is in progress */
    Pretune__Entry **keys; /* of the entries that it has changed */
    size_t key_count;
} removal;

static uv_async_t wakeup;

static void begin_removal(uv_async_t *handle);
static void remove_noted(struct db_task *task, struct db *db);
static void on_removed(struct db_task *task, const struct error *error);

static void on_noted(void)
{
    uv_async_send(&wakeup);
}

void damage_removal_start(void)
{
    uv_async_init(uv_default_loop(), &wakeup, begin_removal);
    damage_watch(on_noted);
    begin_removal(&wakeup);
}

static void begin_removal(uv_async_t *handle)
{
    (void)handle;
    if (removal.count > 0)
        return;
    removal.notes = damage_notes(&removal.count);
    if (removal.count == 0)
        return;
    removal.task = (struct db_task){remove_noted, on_removed, .durable = false};
    db_tasks_submit(&removal.task);
}

/* A pinned entry stays. Its next reader asks for a salvage, which restores it from its copy. */
static void remove_entry(struct db *db, int64_t id)
{
    DB_RUN(db,
           "DELETE FROM entries WHERE id = ?1 AND " ENTRY_IS_UNPINNED " AND "
           "(SELECT " ROW_IS_DAMAGED " FROM checked_entries WHERE id = ?1)",
           DB_INT(id));
    loss_sql_count(db, "entries", 1);
}

static void remove_plans(struct db *db, int64_t id)
{
    int64_t removed = damage_remove_plans(db, id);

    loss_sql_count(db, "plans", removed ? removed : 1);
}

static void remove_kernel_cache(struct db *db, int64_t id)
{
    DB_RUN(db, "DELETE FROM kernel_caches WHERE rowid = ? AND " KERNEL_CACHE_IS_DAMAGED,
           DB_INT(id));
    loss_sql_count(db, "kernel caches", 1);
}

/* A row that has been written anew since it was noted stays, and still counts as a loss. */
static void remove_noted(struct db_task *task, struct db *db)
{
    (void)task;
    for (size_t i = 0; i < removal.count; i++) {
        struct damage_note note = removal.notes[i];
        if (note.part == DAMAGED_KERNEL_CACHE) {
            remove_kernel_cache(db, note.id);
            continue;
        }
        Pretune__Entry *key = entry_sql_read_key_of(db, note.id);
        if (!key)
            continue;
        APPEND(removal.keys, removal.key_count) = key;
        (note.part == DAMAGED_ENTRY ? remove_entry : remove_plans)(db, note.id);
    }
}

static void on_removed(struct db_task *task, const struct error *error)
{
    (void)task;
    while (removal.key_count > 0) {
        Pretune__Entry *key = removal.keys[--removal.key_count];
        if (!error)
            index_refresh_key(key);
        message_free(key);
    }
    damage_forget(removal.count);
    removal.count = 0;
    begin_removal(&wakeup);
}

/* ---- Checking the lifts ----
 *
 * The task first only reads, so that a start need not wait for another daemon's write. If it finds
 * damage, it runs again as a write. */

static bool has_damaged_lifts;

static void check_lifts(struct db_task *task, struct db *db)
{
    has_damaged_lifts = lift_sql_find_damage(db, !task->only_reads);
}

static void on_lifts_checked(struct db_task *task, const struct error *error)
{
    if (error || !task->only_reads || !has_damaged_lifts)
        return;
    *task = (struct db_task){check_lifts, on_lifts_checked, .durable = true, .may_repeat = true};
    db_tasks_submit(task);
}

void damage_removal_check_lifts(void)
{
    static struct db_task task = {check_lifts, on_lifts_checked, .only_reads = true,
                                  .may_repeat = true};

    db_tasks_submit(&task);
}
