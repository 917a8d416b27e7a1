#include "daemon/cache/eviction.h"

#include <inttypes.h>
#include <time.h>

#include "daemon/base/log.h"
#include "daemon/cache/index.h"
#include "daemon/db/db_tasks.h"
#include "daemon/settings/settings.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/wire/message.h"

#define VICTIMS_AT_ONCE 65536
#define BATCH_ROWS 256 /* in one transaction, for which other writes have to wait */
#define RETRY_PAUSE_MS 10000

/* Orders entries by their hits over the time since their last use, so one that has been unused for
 * twice as long needs about twice as many hits to stay. ?1 is the present time. */
#define LEAST_USED " ORDER BY (hits + 1.0) / (max(?1 - used_unix_s, 0) + 3600), id LIMIT ?2"

/* An entry does not recur if it has had no hit, or none for 30 days. */
#define DOES_NOT_RECUR " AND (hits = 0 OR used_unix_s < ?1 - 30 * 86400)"

#define MISS_WAS_SEEN_ONCE "requested = 0 AND calls <= 1"

#define CHOOSE_PLANS \
    "SELECT id FROM entries WHERE id IN (SELECT entry FROM plans) AND " ENTRY_IS_UNPINNED
#define CHOOSE_ENTRIES "SELECT id FROM entries WHERE " ENTRY_IS_UNPINNED

enum row_kind {
    PLANS,
    KERNEL_CACHES,
    ENTRIES,
    MISSES,
    ROW_KIND_COUNT
};

/* Each DELETE tests for a pin again, since a victim may have been pinned after it was chosen. */
static const char *const removals[] = {
    [PLANS] = "DELETE FROM plans WHERE entry = (SELECT id FROM entries WHERE id = ? "
              "AND " ENTRY_IS_UNPINNED ")",
    [KERNEL_CACHES] = "DELETE FROM kernel_caches WHERE rowid = ?",
    [ENTRIES] = "DELETE FROM entries WHERE id = ? AND " ENTRY_IS_UNPINNED,
    [MISSES] = "DELETE FROM backlog WHERE id = ? AND " MISS_WAS_SEEN_ONCE,
};

/* A job with ever new sizes leaves many unmeasured entries, which have cost no time on a GPU. */
static const struct {
    enum row_kind kind;
    const char *choose;
} stages[] = {
    {ENTRIES, CHOOSE_ENTRIES " AND NOT measured" DOES_NOT_RECUR LEAST_USED},
    {MISSES, "SELECT id FROM backlog WHERE ?1 AND " MISS_WAS_SEEN_ONCE " ORDER BY id LIMIT ?2"},
    {PLANS, CHOOSE_PLANS DOES_NOT_RECUR LEAST_USED},
    {ENTRIES, CHOOSE_ENTRIES DOES_NOT_RECUR LEAST_USED},
    {PLANS, CHOOSE_PLANS LEAST_USED},
    {KERNEL_CACHES, "SELECT rowid FROM kernel_caches WHERE ?1 ORDER BY rowid LIMIT ?2"},
    {ENTRIES, CHOOSE_ENTRIES LEAST_USED},
};
#define FIRST_RECURRING_STAGE 4

/* The state of one eviction, which lasts until the database is small enough. */
struct eviction {
    struct db_task task;
    uint64_t goal_bytes;
    bool is_at_goal;
    bool is_past_limit;    /* as of the last step */
    bool evicts_recurring; /* the database was past the limit with only what recurs */
    enum row_kind kind;    /* of the victims */
    size_t next, count;
    int64_t victims[VICTIMS_AT_ONCE];
    size_t key_count;
    Pretune__Entry *keys[BATCH_ROWS]; /* of the last batch's entries */
    uint64_t batch_removed;
    uint64_t removed[ROW_KIND_COUNT];
};

static bool is_enabled;
static struct eviction *current; /* NULL if none is in progress */
static uint64_t used_bytes;
static uint64_t floor_bytes; /* the size at which the last eviction ran out of victims, or 0 */
static int64_t retry_ms;     /* the earliest time for an eviction after a failed one */
static uint64_t removed[ROW_KIND_COUNT]; /* by all evictions so far */

/* An eviction takes these steps:
 *
 * 1. eviction_note_size() begins it.
 * 2. next_step() submits step 3 if no victims are left, and otherwise step 4. Before each later
 *    step, go_on_or_end() checks whether the eviction is over.
 * 3. choose_victims() lists the rows of the first stage that has any, in a slow read. on_chosen()
 *    ends the eviction if there are none, and otherwise goes back to step 2.
 * 4. remove_batch() deletes some of them, on the writer's thread. on_removed() refreshes the index,
 *    and goes back to step 2.
 * 5. end_eviction() logs the result, and checks the size again. */
static void next_step(void);
static void choose_victims(struct db_task *task, struct db *db);
static void on_chosen(struct db_task *task, const struct error *error);
static void remove_batch(struct db_task *task, struct db *db);
static void on_removed(struct db_task *task, const struct error *error);
static void go_on_or_end(const struct error *error);
static void end_eviction(const struct error *error);

/* After an eviction that ran out of victims, the database must grow by 2% before the next. */
void eviction_note_size(uint64_t bytes)
{
    used_bytes = bytes;
    if (!is_enabled || current || !settings.db_bytes || bytes <= settings.db_bytes ||
        bytes <= floor_bytes + floor_bytes / 50 || clock_ms() < retry_ms)
        return;
    floor_bytes = 0;
    current = NEW(struct eviction);
    next_step();
}

static void next_step(void)
{
    current->goal_bytes = settings.db_bytes / 10 * 9;
    current->is_past_limit = used_bytes > settings.db_bytes;
    if (current->next < current->count) {
        current->task = (struct db_task){remove_batch, on_removed, .durable = false};
        db_tasks_submit(&current->task);
    } else {
        current->task = (struct db_task){choose_victims, on_chosen, .durable = false};
        db_tasks_scan(&current->task);
    }
}

static void choose_victims(struct db_task *task, struct db *db)
{
    struct eviction *state = (struct eviction *)task;

    state->next = state->count = 0;
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        if (i == FIRST_RECURRING_STAGE && !(state->evicts_recurring |= state->is_past_limit))
            return;
        state->kind = stages[i].kind;
        sqlite3_stmt *row =
            DB_QUERY(db, stages[i].choose, DB_INT(time(NULL)), DB_INT(VICTIMS_AT_ONCE));
        while (db_step(db, row))
            state->victims[state->count++] = sqlite3_column_int64(row, 0);
        if (state->count > 0)
            return;
    }
}

static void on_chosen(struct db_task *task, const struct error *error)
{
    (void)task;
    if (error || current->count > 0) {
        go_on_or_end(error);
        return;
    }
    floor_bytes = used_bytes;
    if (used_bytes > settings.db_bytes)
        log_warning("the database has %s of pins, bans and counts, which is past db-size",
                    text_size(used_bytes).text);
    end_eviction(NULL);
}

static void remove_batch(struct db_task *task, struct db *db)
{
    struct eviction *state = (struct eviction *)task;

    state->batch_removed = 0;
    for (size_t i = 0; i < BATCH_ROWS && state->next < state->count && !state->is_at_goal; i++) {
        int64_t id = state->victims[state->next++];
        Pretune__Entry *key =
            state->kind == PLANS || state->kind == ENTRIES ? entry_sql_read_key_of(db, id) : NULL;
        if (key)
            state->keys[state->key_count++] = key;
        DB_RUN(db, removals[state->kind], DB_INT(id));
        state->batch_removed += db->failed ? 0 : (uint64_t)sqlite3_changes(db->handle);
        state->is_at_goal = db_used_bytes(db) <= state->goal_bytes;
    }
    db_execute(db, "PRAGMA incremental_vacuum");
    db->compacts = state->is_at_goal || state->next == state->count;
}

static void on_removed(struct db_task *task, const struct error *error)
{
    (void)task;
    while (current->key_count > 0) {
        Pretune__Entry *key = current->keys[--current->key_count];
        index_refresh_key(key);
        message_free(key);
    }
    current->removed[current->kind] += error ? 0 : current->batch_removed;
    removed[current->kind] += error ? 0 : current->batch_removed;
    go_on_or_end(error);
}

static void go_on_or_end(const struct error *error)
{
    if (error || !is_enabled || !settings.db_bytes || current->is_at_goal)
        end_eviction(error);
    else
        next_step();
}

static void end_eviction(const struct error *error)
{
    const uint64_t *gone = current->removed;

    if (gone[PLANS] || gone[KERNEL_CACHES] || gone[ENTRIES] || gone[MISSES])
        log_info("evicted %" PRIu64 " plans, %" PRIu64 " kernel caches, %" PRIu64
                 " entries and %" PRIu64 " misses to keep within db-size; the database has %s",
                 gone[PLANS], gone[KERNEL_CACHES], gone[ENTRIES], gone[MISSES],
                 text_size(used_bytes).text);
    if (error)
        retry_ms = clock_ms() + RETRY_PAUSE_MS;
    free(current);
    current = NULL;
    eviction_note_size(used_bytes);
}

/* ---- Starting, stopping and reporting ---- */

static uint64_t bytes_at_start;

static void measure(struct db_task *task, struct db *db)
{
    (void)task;
    bytes_at_start = db_used_bytes(db);
}

static void on_measured(struct db_task *task, const struct error *error)
{
    (void)task;
    if (!error)
        eviction_note_size(bytes_at_start);
}

void eviction_start(void)
{
    static struct db_task task = {measure, on_measured, .durable = false};

    is_enabled = true;
    db_tasks_submit(&task);
}

void eviction_stop(void)
{
    is_enabled = false;
}

void eviction_apply_settings(void)
{
    floor_bytes = 0;
    eviction_note_size(used_bytes);
}

void eviction_read_stats(Pretune__DatabaseStats *stats)
{
    stats->bytes = used_bytes;
    stats->limit_bytes = settings.db_bytes;
    stats->evicted_plans = removed[PLANS];
    stats->evicted_entries = removed[ENTRIES];
}
