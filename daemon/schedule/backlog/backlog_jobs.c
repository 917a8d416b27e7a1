/* A row becomes a job through a reading of the table, which is steps 1 to 3:
 *
 *   1. Scan the table for the rows that are due, and wait for the inventory of GPUs.
 *   2. Claim each new row, and load its slot.
 *   3. When all slots are loaded, ask the scheduler for the jobs, in the order of the scan.
 *   4. Store each job's progress as it runs. When it ends, close its row or mark it as failed. */
#include "daemon/schedule/backlog/backlog_jobs.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/base/channel.h"
#include "daemon/base/log.h"
#include "daemon/db/db_tasks.h"
#include "daemon/db/peers/gpu_marks.h"
#include "daemon/db/peers/peers.h"
#include "daemon/schedule/backlog/backlog_queue.h"
#include "daemon/schedule/gpus/target.h"
#include "daemon/schedule/jobs/scheduler.h"
#include "proto/base/clock.h"
#include "proto/base/limits.h"
#include "proto/base/memory.h"
#include "proto/wire/message.h"

#define ROWS_AT_ONCE 64 /* enough for a GPU to take on all its workers */
#define READ_PAUSE_MS 100
#define TROUBLE_PAUSE_MS 10000 /* after the database or the search for GPUs has failed */
#define PROGRESS_INTERVAL_MS 500
#define PEERS_INTERVAL_MS 1000
#define RETRY_INTERVAL_MS (60 * INT64_C(60000))

/* A row that has been read and claimed, until a later reading no longer has it. */
struct taken_row {
    struct backlog_row row;
    struct placement placement;
    struct slot *slot; /* NULL once the row is ended */
    struct slot_waiter slot_waiter;
    struct job_waiter *job_waiter;
    int64_t since_ms;
    bool had_started; /* when the progress was last stored */
    bool is_listed;   /* by the last reading */
    struct taken_row *prev, *next;
};

/* The state of the one reading that can be under way. */
static struct {
    struct db_task task;
    struct backlog_rows rows;
    struct inventory_waiter inventory_waiter;
    size_t loading; /* the slots not loaded yet, and 1 while rows are being taken */
    bool is_under_way;
    bool is_due; /* another reading is to follow */
    int64_t not_before_ms;
} reading;

static struct taken_row *taken;
static uv_timer_t read_timer, progress_timer, retry_timer, peers_timer;
static bool was_changed_elsewhere;
static bool is_stopped;

static void begin_reading(uv_timer_t *timer);
static void scan(struct db_task *task, struct db *db);
static void on_scanned(struct db_task *task, const struct error *error);
static void take_rows(struct inventory_waiter *waiter, const struct error *error);
static void on_slot_loaded(struct slot_waiter *waiter, const struct error *error);
static void count_loaded(void);
static void queue_all(void);
static void store_all_progress(uv_timer_t *timer);
static job_done on_tuned;

static void release_job_and_slot(struct taken_row *each)
{
    if (each->job_waiter)
        scheduler_cancel(each->job_waiter);
    if (each->slot)
        index_release(each->slot);
    each->job_waiter = NULL;
    each->slot = NULL;
}

static void forget(struct taken_row *each)
{
    release_job_and_slot(each);
    peers_release(MARK_BACKLOG_ROW, (uint64_t)each->row.id);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the head of several rows has a `next` */
    DL_DELETE(taken, each);
    backlog_row_free(&each->row);
    free(each);
}

static void end_row(struct taken_row *each, const struct error *error)
{
    if (is_stopped)
        return;
    if (error)
        backlog_queue_edit((struct backlog_edit){BACKLOG_MARK_FAILED, .id = each->row.id});
    else
        backlog_queue_edit((struct backlog_edit){BACKLOG_CLOSE, each->row.id,
                                                 .improvable_us = backlog_sql_improvable_us(
                                                     each->slot->entry, &each->row.requirements)});
    release_job_and_slot(each);
}

static void store_progress(struct taken_row *each)
{
    Pretune__Entry *progress = scheduler_read_progress(each->job_waiter);

    if (progress->n_candidates <= (each->row.progress ? each->row.progress->n_candidates : 0)) {
        message_free(progress);
        return;
    }
    backlog_queue_edit(
        (struct backlog_edit){BACKLOG_WRITE_PROGRESS, each->row.id, .progress = progress});
    message_free(each->row.progress);
    each->row.progress = progress;
}

static void end_reading(int64_t pause_ms)
{
    reading.is_under_way = false;
    reading.not_before_ms = MAX(reading.not_before_ms, clock_ms() + pause_ms);
    if (reading.is_due)
        backlog_jobs_read_again();
}

/* ---- 1. Scanning the table ---- */

void backlog_jobs_read_again(void)
{
    reading.is_due = true;
    if (!reading.is_under_way && !is_stopped)
        uv_timer_start(&read_timer, begin_reading,
                       (uint64_t)MAX(reading.not_before_ms - clock_ms(), 0), 0);
}

/* A row that ends after this may still be in the scan, so it stays in the list until the next
 * reading. */
static void begin_reading(uv_timer_t *timer)
{
    (void)timer;
    for (struct taken_row *next, *each = taken; each; each = next) {
        next = each->next;
        if (!each->slot)
            forget(each);
    }
    backlog_queue_mark_gpus();
    reading.is_under_way = true;
    reading.is_due = false;
    reading.task = (struct db_task){scan, on_scanned, .durable = false};
    db_tasks_scan(&reading.task);
}

static void scan(struct db_task *task, struct db *db)
{
    (void)task;
    reading.rows = backlog_sql_read_due(db, ROWS_AT_ONCE);
}

static void on_scanned(struct db_task *task, const struct error *error)
{
    (void)task;
    reading.inventory_waiter.on_known = take_rows;
    if (error || is_stopped || reading.rows.count == 0)
        take_rows(NULL, error);
    else
        inventory_await(&reading.inventory_waiter);
}

/* ---- 2. Taking the rows ---- */

/* Returns the UUID of the row's GPU, or else of another of the same model, or NULL. A later job on
 * the node may see other GPUs than the one that missed. */
static const char *choose_device(const struct backlog_row *row)
{
    const char *found = NULL;
    const struct device *device;

    for (size_t i = 0; (device = inventory_at(i)); i++)
        if (strcmp(device->name, row->gpu) == 0 &&
            (!found || strcmp(device->uuid, row->device) == 0))
            found = device->uuid;
    return found;
}

/* Finds the row's placement and holds its slot. The row is treated as its user's query would be
 * now, since its libraries may no longer be trusted. */
static bool resolve(struct taken_row *each, const struct problem_key *key, struct error *error)
{
    struct backlog_row *row = &each->row;
    Pretune__Query query = PRETUNE__QUERY__INIT;
    char *others[MAX_DEVICES];
    struct target target = {0};

    query.device = (char *)choose_device(row);
    query.libraries = row->libraries;
    query.other_devices = others;
    for (char *rest = row->other_devices; rest && query.n_other_devices < MAX_DEVICES;)
        others[query.n_other_devices++] = strsep(&rest, ",");
    if (!query.device)
        return fail(error, STATUS_INVALID, "the daemon has no %.100s", row->gpu);
    if (!target_resolve(&target, &query, quotas_account(row->uid), error) ||
        !target_can_tune(&target, error))
        return false;
    query.effort = MIN((unsigned)row->requirements.effort, EFFORT_EXHAUSTIVE);
    row->requirements.effort = target_requirements(&target, &query, 0, key).effort;
    row->requirements.dynamic = key->dynamic;
    each->placement = *target_placement(&target, &query);
    each->slot = index_hold(&target.environment, key->type, key->canonical);
    return true;
}

static void load_row(struct taken_row *each)
{
    const struct backlog_row *row = &each->row;
    struct problem_key key;
    struct error error;

    if (!key_read(row->problem, &key, &error) || !resolve(each, &key, &error)) {
        log_warning("cannot tune %.300s: %s", row->problem, error.message);
        end_row(each, &error);
    } else {
        each->slot_waiter.on_loaded = on_slot_loaded;
        reading.loading += !index_load(each->slot, &each->slot_waiter);
    }
    key_free(&key);
}

/* Claims and loads a new row, or moves a known one to the end of the list. It owns what the row
 * points to from now on. */
static void take_row(struct backlog_row *row)
{
    struct taken_row *each;

    DL_SEARCH_SCALAR(taken, each, row.id, row->id);
    if (each) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the list's head has a `prev` */
        DL_DELETE(taken, each);
        backlog_row_free(row);
    } else if (!gpu_marks_leave_to_others(row->gpu, row->device) &&
               peers_claim(MARK_BACKLOG_ROW, (uint64_t)row->id)) {
        each = NEW(struct taken_row);
        each->row = *row;
        each->since_ms = clock_ms();
        load_row(each);
    } else {
        backlog_row_free(row);
        return;
    }
    each->is_listed = true;
    DL_APPEND(taken, each);
}

static void take_rows(struct inventory_waiter *waiter, const struct error *error)
{
    bool takes = !error && !is_stopped;

    (void)waiter;
    backlog_queue_mark_gpus();
    reading.loading = 1;
    for (struct taken_row *each = taken; each; each = each->next)
        each->is_listed = false;
    for (size_t i = 0; i < reading.rows.count; i++)
        (takes ? take_row : backlog_row_free)(&reading.rows.items[i]);
    free(reading.rows.items);
    reading.rows = (struct backlog_rows){0};
    reading.is_due |= !takes;
    if (takes)
        count_loaded();
    else
        end_reading(TROUBLE_PAUSE_MS);
}

static void on_slot_loaded(struct slot_waiter *waiter, const struct error *error)
{
    if (error)
        end_row(CONTAINER_OF(waiter, struct taken_row, slot_waiter), error);
    count_loaded();
}

static void count_loaded(void)
{
    if (--reading.loading == 0 && !is_stopped)
        queue_all();
}

/* ---- 3. Asking for their jobs ---- */

static void queue_row(struct taken_row *each)
{
    if (hit_check_is_complete(each->slot->entry, &each->row.requirements)) {
        end_row(each, NULL);
        return;
    }
    each->job_waiter = scheduler_request(each->slot, &each->placement, &each->row.requirements,
                                         PRIORITY_BACKGROUND, on_tuned, each);
    scheduler_resume(each->job_waiter, each->row.progress, each->since_ms);
}

/* Cancels the jobs that have not started, and asks for them again in the order that now holds. */
static void queue_all(void)
{
    for (struct taken_row *each = taken; each; each = each->next) {
        if (each->job_waiter && !scheduler_has_started(each->job_waiter)) {
            store_progress(each);
            scheduler_cancel(each->job_waiter);
            each->job_waiter = NULL;
        }
    }
    for (struct taken_row *next, *each = taken; each; each = next) {
        next = each->next;
        if (!each->job_waiter && !each->is_listed)
            forget(each);
        else if (!each->job_waiter && each->slot)
            queue_row(each);
    }
    if (taken && !uv_is_active((uv_handle_t *)&progress_timer))
        uv_timer_start(&progress_timer, store_all_progress, PROGRESS_INTERVAL_MS,
                       PROGRESS_INTERVAL_MS);
    end_reading(READ_PAUSE_MS);
}

/* ---- 4. Following a job to its end ---- */

/* Runs on a timer while rows are taken. A job that was interrupted has gone to the back of its
 * queue, so this also asks for a reading, which restores the order. */
static void store_all_progress(uv_timer_t *timer)
{
    for (struct taken_row *each = taken; each; each = each->next) {
        bool has_started = each->job_waiter && scheduler_has_started(each->job_waiter);
        if (each->job_waiter)
            store_progress(each);
        if (each->had_started && !has_started)
            backlog_jobs_read_again();
        each->had_started = has_started;
    }
    if (!taken)
        uv_timer_stop(timer);
}

static void on_tuned(void *context, struct one_off_result result, const struct error *error)
{
    struct taken_row *each = context;

    (void)result;
    each->job_waiter = NULL;
    end_row(each, error);
}

/* ---- What calls for a reading ---- */

/* A row whose end cannot be stored is still due, and would be tuned again at once. */
static void on_written(const struct error *error)
{
    if (error)
        reading.not_before_ms = clock_ms() + TROUBLE_PAUSE_MS;
    backlog_jobs_read_again();
}

static void on_searched(struct slot *slot, const struct placement *placement,
                        const struct requirements *requirements)
{
    if (backlog_queue_should_redo(slot, false))
        backlog_queue_redo(slot, placement, requirements, (struct backlog_use){0});
}

static void retry_failed(uv_timer_t *timer)
{
    (void)timer;
    backlog_queue_edit((struct backlog_edit){.kind = BACKLOG_RETRY_FAILED});
}

void backlog_jobs_note_change(void)
{
    was_changed_elsewhere = true;
}

/* A daemon that ends leaves its rows to the others, so that calls for a reading too. */
static void watch_peers(uv_timer_t *timer)
{
    static uint32_t ended_before;
    uint32_t ended = peers_count_ended();

    (void)timer;
    if (was_changed_elsewhere || ended != ended_before)
        backlog_jobs_read_again();
    was_changed_elsewhere = false;
    ended_before = ended;
}

/* ---- For the daemon ---- */

void backlog_jobs_start(void)
{
    scheduler_watch(on_searched);
    uv_timer_init(uv_default_loop(), &peers_timer);
    uv_timer_start(&peers_timer, watch_peers, PEERS_INTERVAL_MS, PEERS_INTERVAL_MS);
    uv_timer_init(uv_default_loop(), &read_timer);
    uv_timer_init(uv_default_loop(), &progress_timer);
    uv_timer_init(uv_default_loop(), &retry_timer);
    backlog_queue_watch(on_written);
    uv_timer_start(&retry_timer, retry_failed, 0, RETRY_INTERVAL_MS);
}

void backlog_jobs_add_stats(Pretune__Stats *stats)
{
    uint64_t without_job = stats->backlog->quick + stats->backlog->exhaustive;

    for (const struct taken_row *each = taken; each && without_job > 0; each = each->next)
        without_job -= each->job_waiter != NULL;
    stats->jobs_pending += without_job;
    if (stats->jobs_held > 0)
        stats->jobs_held += without_job;
}

void backlog_jobs_stop(void)
{
    is_stopped = true;
    uv_timer_stop(&read_timer);
    uv_timer_stop(&retry_timer);
    uv_timer_stop(&peers_timer);
    store_all_progress(&progress_timer);
    uv_timer_stop(&progress_timer);
}
