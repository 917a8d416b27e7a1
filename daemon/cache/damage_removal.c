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

/* It deals with the first `count` notes, which stay in place until it is done. */
static struct {
    struct db_task task;
    const struct damage_note *notes;
    size_t count;
    size_t key_count;
    Pretune__Entry **keys;
} removal;

static uv_async_t waking;

/* A pinned entry is left to the salvage that its next reader asks for. */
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

/* What has been written anew since it was noted stays, and still counts as a loss. */
static void remove_noted(struct db_task *task, struct db *db)
{
    (void)task;
    for (size_t i = 0; i < removal.count; i++) {
        if (removal.notes[i].part == DAMAGED_KERNEL_CACHE) {
            remove_kernel_cache(db, removal.notes[i].id);
            continue;
        }
        Pretune__Entry *key = entry_sql_read_key_of(db, removal.notes[i].id);
        if (!key)
            continue;
        APPEND(removal.keys, removal.key_count) = key;
        (removal.notes[i].part == DAMAGED_ENTRY ? remove_entry : remove_plans)(db,
                                                                               removal.notes[i].id);
    }
}

static void begin_removal(uv_async_t *handle);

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
    begin_removal(&waking);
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

static void wake(void)
{
    uv_async_send(&waking);
}

void damage_removal_start(void)
{
    uv_async_init(uv_default_loop(), &waking, begin_removal);
    damage_watch(wake);
    begin_removal(&waking);
}

/* ---- The check. It only reads at first, so that a start need not wait for another daemon. ---- */

struct check {
    struct db_task task;
    bool has_found;
};

static void check_rows(struct db_task *task, struct db *db)
{
    ((struct check *)task)->has_found = lift_sql_find_damage(db, !task->only_reads);
}

static void on_checked(struct db_task *task, const struct error *error)
{
    if (error || !task->only_reads || !((struct check *)task)->has_found)
        return;
    *task = (struct db_task){check_rows, on_checked, .durable = true, .may_repeat = true};
    db_tasks_submit(task);
}

void damage_removal_check_lifts(void)
{
    static struct check check;

    check.task = (struct db_task){check_rows, on_checked, .only_reads = true, .may_repeat = true};
    db_tasks_submit(&check.task);
}
