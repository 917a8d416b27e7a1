#include "daemon/schedule/backlog/backlog_queue.h"

#include <utlist.h>

#include "daemon/db/db_tasks.h"
#include "daemon/db/peers/gpu_marks.h"
#include "daemon/db/peers/peers.h"
#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/wire/message.h"

#define REDO_PAUSE_MS (10 * INT64_C(60000))

/* Trimming reads the whole table, so it is done once for this much that has been added. */
#define TRIM_AFTER_KIB 256

struct addition {
    struct backlog_row row;
    bool has_no_room;
    struct backlog_waiter *waiter;
    struct addition *prev, *next;
};

struct batch {
    struct db_task task;
    struct addition *additions;
    int64_t droppable_kib; /* of the rows that were not requested */
    bool trims;
};

struct edit_task {
    struct db_task task;
    struct backlog_edit edit;
};

static void (*on_written)(const struct error *error);
static struct batch *gathering;
static size_t being_written;
static int64_t untrimmed_kib = TRIM_AFTER_KIB;

static void write_batch(struct db_task *task, struct db *db);
static void on_batch_written(struct db_task *task, const struct error *error);

void backlog_queue_watch(void (*watcher)(const struct error *error))
{
    on_written = watcher;
}

/* ---- Adding: a row is made, gathers with others, and is written ---- */

static char *name_alternatives(const struct placement *placement)
{
    char names[MAX_DEVICES * sizeof placement->home->device.uuid];
    struct text text = text_on(names, sizeof names);

    for (const struct gpu_queue *gpu_queue = gpu_queue_first(); gpu_queue;
         gpu_queue = gpu_queue->next)
        if (placement->alternatives & gpu_queue->bit)
            text_add(&text, "%s,", gpu_queue->device.uuid);
    return must_strdup(names);
}

static struct addition *new_addition(const struct slot *slot, const struct placement *placement,
                                     const struct requirements *requirements)
{
    struct addition *addition = NEW(struct addition);

    addition->row = (struct backlog_row){
        .type = must_strdup(slot->type->name),
        .problem = must_strdup(slot->problem),
        .gpu = must_strdup(placement->home->device.name),
        .libraries = must(message_copy(&placement->libraries->base)),
        .requirements = requirements_copy(requirements),
        .uid = placement->user->uid,
        .device = must_strdup(placement->home->device.uuid),
        .other_devices = name_alternatives(placement),
    };
    return addition;
}

static void gather(struct addition *addition)
{
    if (!gathering) {
        backlog_queue_mark_gpus();
        gathering = NEW(struct batch);
    }
    DL_APPEND(gathering->additions, addition);
    if (!addition->row.requested)
        gathering->droppable_kib += backlog_sql_size_of(&addition->row);
    if (being_written == 0)
        backlog_queue_flush();
}

void backlog_queue_add(const struct slot *slot, const struct placement *placement,
                       const struct requirements *requirements, struct backlog_use use)
{
    if (gathering && gathering->droppable_kib >= MAX_MISSED_PROBLEMS)
        return;
    struct addition *addition = new_addition(slot, placement, requirements);
    addition->row.state = use.frozen ? BACKLOG_FROZEN : BACKLOG_DUE;
    addition->row.calls = use.calls;
    addition->row.call_cost = use.call_cost;
    gather(addition);
}

bool backlog_queue_should_redo(const struct slot *slot, bool frozen)
{
    const Pretune__Entry *entry = slot->entry;

    return entry && (entry->outdated || (entry->noisy && !frozen)) &&
           clock_ms() >= slot->redo_after_ms[frozen];
}

void backlog_queue_redo(struct slot *slot, const struct placement *placement,
                        const struct requirements *requirements, struct backlog_use use)
{
    struct requirements clean = *requirements;

    clean.clean = true;
    backlog_queue_add(slot, placement, &clean, use);
    slot->redo_after_ms[use.frozen] = clock_ms() + REDO_PAUSE_MS;
}

void backlog_queue_request(const struct slot *slot, const struct placement *placement,
                           const struct requirements *requirements, struct backlog_waiter *waiter)
{
    struct addition *addition = new_addition(slot, placement, requirements);

    addition->row.requested = true;
    addition->waiter = waiter;
    if (waiter)
        waiter->addition = addition;
    gather(addition);
}

void backlog_queue_withdraw(struct backlog_waiter *waiter)
{
    if (waiter->addition)
        waiter->addition->waiter = NULL;
    waiter->addition = NULL;
}

void backlog_queue_flush(void)
{
    if (!gathering)
        return;
    untrimmed_kib += gathering->droppable_kib;
    gathering->trims = untrimmed_kib >= TRIM_AFTER_KIB;
    if (gathering->trims)
        untrimmed_kib = 0;
    gathering->task = (struct db_task){write_batch, on_batch_written, .may_repeat = true};
    being_written++;
    db_tasks_submit(&gathering->task);
    gathering = NULL;
}

static void write_batch(struct db_task *task, struct db *db)
{
    const struct batch *batch = (struct batch *)task;
    const struct backlog_row *last_request = NULL;
    int64_t room_kib = 0;

    for (struct addition *each = batch->additions; each; each = each->next) {
        const struct backlog_row *row = &each->row;
        each->has_no_room = false;
        if (row->requested && !backlog_sql_has_requested(db, row)) {
            if (!last_request || last_request->uid != row->uid)
                room_kib = backlog_sql_read_room(db, row->uid);
            last_request = row;
            each->has_no_room = backlog_sql_size_of(row) > room_kib;
            room_kib -= each->has_no_room ? 0 : backlog_sql_size_of(row);
        }
        if (!each->has_no_room)
            backlog_sql_write(db, row);
    }
    if (batch->trims)
        backlog_sql_trim(db);
}

static void end_addition(struct addition *addition, const struct error *error)
{
    struct backlog_waiter *waiter = addition->waiter;
    struct error full;

    if (waiter) {
        error_set(&full, STATUS_SHORTAGE,
                  "the backlog takes %d requested problems, and %d of one user; ask again when "
                  "some have been tuned",
                  MAX_BACKGROUND_PROBLEMS, USER_QUOTA(MAX_BACKGROUND_PROBLEMS));
        backlog_queue_withdraw(waiter);
        waiter->on_stored(waiter, error ? error : addition->has_no_room ? &full : NULL);
    }
    backlog_row_free(&addition->row);
    free(addition);
}

static void on_batch_written(struct db_task *task, const struct error *error)
{
    struct batch *batch = (struct batch *)task;

    on_written(error);
    for (struct addition *next, *each = batch->additions; each; each = next) {
        next = each->next;
        end_addition(each, error);
    }
    free(batch);
    if (--being_written == 0)
        backlog_queue_flush();
}

bool backlog_queue_is_written(void)
{
    return being_written == 0;
}

/* ---- Changing rows ---- */

static void write_edit(struct db_task *task, struct db *db)
{
    const struct backlog_edit *edit = &((struct edit_task *)task)->edit;

    if (edit->kind == BACKLOG_CLOSE)
        backlog_sql_close(db, edit->id, edit->improvable_us);
    else if (edit->kind == BACKLOG_MARK_FAILED)
        backlog_sql_mark_failed(db, edit->id);
    else if (edit->kind == BACKLOG_RETRY_FAILED)
        backlog_sql_retry_failed(db);
    else
        backlog_sql_write_progress(db, edit->id, edit->progress);
}

static void on_edited(struct db_task *task, const struct error *error)
{
    const struct backlog_edit *edit = &((struct edit_task *)task)->edit;

    if (edit->kind != BACKLOG_WRITE_PROGRESS)
        on_written(error);
    message_free(edit->progress);
    free(task);
}

void backlog_queue_edit(struct backlog_edit edit)
{
    struct edit_task *task = NEW(struct edit_task);

    if (edit.progress)
        edit.progress = must(message_copy(&edit.progress->base));
    *task = (struct edit_task){{write_edit, on_edited, .durable = false}, edit};
    db_tasks_submit(&task->task);
}

/* Another daemon may have failed rows because no daemon was known to see their GPU. */
void backlog_queue_mark_gpus(void)
{
    const struct device *device;
    bool is_news = false;

    for (size_t i = 0; (device = inventory_at(i)); i++)
        is_news |= gpu_marks_add(device->name, device->uuid);
    if (is_news && peers_exist())
        backlog_queue_edit((struct backlog_edit){.kind = BACKLOG_RETRY_FAILED});
}
