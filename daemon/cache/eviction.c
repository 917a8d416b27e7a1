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
#define BATCH 256 /* other writes wait for one */
#define RETRY_PAUSE_MS 10000

/* Hits fade: an entry that has lain twice as long needs twice as many to stay. */
#define LEAST_USED " ORDER BY (hits + 1.0) / (max(?1 - used_unix_s, 0) + 3600), id LIMIT ?2"

enum stage {
    PLANS,
    KERNEL_CACHES,
    ENTRIES,
    STAGE_COUNT
};

/* A victim may have been pinned since it was chosen. */
static const struct {
    const char *choose, *remove;
} stages[] = {
    [PLANS] = {"SELECT id FROM entries WHERE id IN (SELECT entry FROM plans) AND " ENTRY_IS_UNPINNED
                   LEAST_USED,
               "DELETE FROM plans WHERE entry = (SELECT id FROM entries WHERE id = ? "
               "AND " ENTRY_IS_UNPINNED ")"},
    [KERNEL_CACHES] = {"SELECT rowid FROM kernel_caches WHERE ?1 ORDER BY rowid LIMIT ?2",
                       "DELETE FROM kernel_caches WHERE rowid = ?"},
    [ENTRIES] = {"SELECT id FROM entries WHERE " ENTRY_IS_UNPINNED LEAST_USED,
                 "DELETE FROM entries WHERE id = ? AND " ENTRY_IS_UNPINNED},
};

/* From the first choice until the database is small enough. */
struct sweep {
    struct db_task task;
    uint64_t goal_bytes;
    bool is_enough;
    enum stage stage;
    size_t next, count;
    int64_t victims[VICTIMS_AT_ONCE];
    size_t key_count;
    Pretune__Entry *keys[BATCH]; /* of the last batch's entries */
    uint64_t batch_removed;
    uint64_t removed[STAGE_COUNT];
};

static bool is_on;
static struct sweep *sweep;
static uint64_t used_bytes;
static uint64_t floor_bytes; /* what was left when nothing more could go */
static int64_t retry_ms;
static uint64_t removed[STAGE_COUNT];

static void choose(struct db_task *task, struct db *db)
{
    struct sweep *s = (struct sweep *)task;

    s->next = s->count = 0;
    for (s->stage = PLANS; s->stage < STAGE_COUNT; s->stage++) {
        sqlite3_stmt *row =
            DB_QUERY(db, stages[s->stage].choose, DB_INT(time(NULL)), DB_INT(VICTIMS_AT_ONCE));
        while (db_step(db, row))
            s->victims[s->count++] = sqlite3_column_int64(row, 0);
        if (s->count > 0)
            return;
    }
}

static void remove_batch(struct db_task *task, struct db *db)
{
    struct sweep *s = (struct sweep *)task;

    s->batch_removed = 0;
    for (size_t i = 0; i < BATCH && s->next < s->count && !s->is_enough; i++) {
        int64_t id = s->victims[s->next++];
        Pretune__Entry *key = s->stage == KERNEL_CACHES ? NULL : entry_sql_read_key_of(db, id);
        if (key)
            s->keys[s->key_count++] = key;
        DB_RUN(db, stages[s->stage].remove, DB_INT(id));
        s->batch_removed += db->failed ? 0 : (uint64_t)sqlite3_changes(db->handle);
        s->is_enough = db_used_bytes(db) <= s->goal_bytes;
    }
    db_execute(db, "PRAGMA incremental_vacuum");
    db->compacts = s->is_enough || s->next == s->count;
}

static void end(const struct error *error)
{
    const uint64_t *gone = sweep->removed;

    if (gone[PLANS] || gone[KERNEL_CACHES] || gone[ENTRIES])
        log_info("evicted %" PRIu64 " plans, %" PRIu64 " kernel caches and %" PRIu64
                 " entries to keep within db-size; the database has %s",
                 gone[PLANS], gone[KERNEL_CACHES], gone[ENTRIES], text_size(used_bytes).text);
    if (error)
        retry_ms = clock_ms() + RETRY_PAUSE_MS;
    free(sweep);
    sweep = NULL;
    eviction_note_size(used_bytes);
}

static void go_on(const struct error *error);

static void on_chosen(struct db_task *task, const struct error *error)
{
    (void)task;
    if (error || sweep->count > 0) {
        go_on(error);
        return;
    }
    floor_bytes = used_bytes;
    if (used_bytes > settings.db_bytes)
        log_warning("the database has %s of pins, bans and counts, which is past db-size",
                    text_size(used_bytes).text);
    end(NULL);
}

static void on_removed(struct db_task *task, const struct error *error)
{
    (void)task;
    while (sweep->key_count > 0) {
        Pretune__Entry *key = sweep->keys[--sweep->key_count];
        index_refresh_key(key);
        message_free(key);
    }
    sweep->removed[sweep->stage] += error ? 0 : sweep->batch_removed;
    removed[sweep->stage] += error ? 0 : sweep->batch_removed;
    go_on(error);
}

static void submit_step(void)
{
    sweep->goal_bytes = settings.db_bytes / 10 * 9;
    if (sweep->next < sweep->count) {
        sweep->task = (struct db_task){remove_batch, on_removed, .durable = false};
        db_tasks_submit(&sweep->task);
    } else {
        sweep->task = (struct db_task){choose, on_chosen, .durable = false};
        db_tasks_scan(&sweep->task);
    }
}

static void go_on(const struct error *error)
{
    if (error || !is_on || !settings.db_bytes || sweep->is_enough)
        end(error);
    else
        submit_step();
}

void eviction_note_size(uint64_t bytes)
{
    used_bytes = bytes;
    if (!is_on || sweep || !settings.db_bytes || bytes <= settings.db_bytes ||
        bytes <= floor_bytes + floor_bytes / 50 || clock_ms() < retry_ms)
        return;
    floor_bytes = 0;
    sweep = NEW(struct sweep);
    submit_step();
}

void eviction_review(void)
{
    floor_bytes = 0;
    eviction_note_size(used_bytes);
}

struct measuring {
    struct db_task task;
    uint64_t bytes;
};

static void measure(struct db_task *task, struct db *db)
{
    ((struct measuring *)task)->bytes = db_used_bytes(db);
}

static void on_measured(struct db_task *task, const struct error *error)
{
    if (!error)
        eviction_note_size(((struct measuring *)task)->bytes);
}

void eviction_start(void)
{
    static struct measuring measuring = {.task = {measure, on_measured, .durable = false}};

    is_on = true;
    db_tasks_submit(&measuring.task);
}

void eviction_stop(void)
{
    is_on = false;
}

void eviction_read_stats(Pretune__DatabaseStats *stats)
{
    stats->bytes = used_bytes;
    stats->limit_bytes = settings.db_bytes;
    stats->evicted_plans = removed[PLANS];
    stats->evicted_entries = removed[ENTRIES];
}
