#include "daemon/cache/counts.h"

#include <uv.h>

#include "daemon/cache/store.h"
#include "daemon/log.h"
#include "proto/memory.h"

#define FLUSH_DELAY_MS 100
#define RETRY_DELAY_MS 10000

struct entry_hits {
    int64_t entry_id;
    uint64_t hits;
    UT_hash_handle hh;
};

/* What has been counted and not yet written. */
struct tally {
    struct task task;
    struct {
        uint64_t hits, misses, plan_hits;
    } types[TYPE_COUNT];
    struct entry_hits *entries;
};

static struct tally *pending;
static uv_timer_t timer;

static void on_timer(uv_timer_t *handle)
{
    (void)handle;
    counts_flush();
}

void counts_start(void)
{
    uv_timer_init(uv_default_loop(), &timer);
}

static struct tally *tally_due_in(uint64_t delay_ms)
{
    if (!pending) {
        pending = NEW(struct tally);
        uv_timer_start(&timer, on_timer, delay_ms, 0);
    }
    return pending;
}

static void add_entry_hits(struct tally *tally, int64_t entry_id, uint64_t hits)
{
    struct entry_hits *found;

    HASH_FIND(hh, tally->entries, &entry_id, sizeof entry_id, found);
    if (!found) {
        found = NEW(struct entry_hits);
        found->entry_id = entry_id;
        HASH_ADD(hh, tally->entries, entry_id, sizeof entry_id, found);
    }
    found->hits += hits;
}

void counts_hit(const struct slot *slot, bool with_plan)
{
    struct tally *tally = tally_due_in(FLUSH_DELAY_MS);

    tally->types[slot->type - problem_types].hits++;
    tally->types[slot->type - problem_types].plan_hits += with_plan;
    add_entry_hits(tally, slot->entry_id, 1);
}

void counts_miss(const struct slot *slot)
{
    tally_due_in(FLUSH_DELAY_MS)->types[slot->type - problem_types].misses++;
}

static void write_tally(struct task *task, struct db *db)
{
    const struct tally *tally = (struct tally *)task;

    for (int i = 0; i < TYPE_COUNT; i++)
        if (tally->types[i].hits || tally->types[i].misses)
            DB_RUN(
                db,
                "INSERT INTO type_counts VALUES (?1, ?2, ?3, ?4) ON CONFLICT (type) DO UPDATE SET "
                "hits = hits + ?2, misses = misses + ?3, plan_hits = plan_hits + ?4",
                DB_TEXT(problem_types[i].name), DB_INT(tally->types[i].hits),
                DB_INT(tally->types[i].misses), DB_INT(tally->types[i].plan_hits));
    for (const struct entry_hits *entry = tally->entries; entry; entry = entry->hh.next)
        DB_RUN(db, "UPDATE entries SET hits = hits + ? WHERE id = ?", DB_INT(entry->hits),
               DB_INT(entry->entry_id));
}

static void keep_for_retry(const struct tally *failed)
{
    struct tally *tally = tally_due_in(RETRY_DELAY_MS);

    for (int i = 0; i < TYPE_COUNT; i++) {
        tally->types[i].hits += failed->types[i].hits;
        tally->types[i].misses += failed->types[i].misses;
        tally->types[i].plan_hits += failed->types[i].plan_hits;
    }
    for (const struct entry_hits *entry = failed->entries; entry; entry = entry->hh.next)
        add_entry_hits(tally, entry->entry_id, entry->hits);
}

static void on_tally_written(struct task *task, const struct error *error)
{
    struct tally *tally = (struct tally *)task;
    struct entry_hits *entry = tally->entries;

    if (error) {
        log_error("cannot store the hit and miss counts: %s", error->message);
        keep_for_retry(tally);
    }
    HASH_CLEAR(hh, tally->entries);
    while (entry) {
        struct entry_hits *next = entry->hh.next;
        free(entry);
        entry = next;
    }
    free(tally);
}

void counts_flush(void)
{
    if (!pending)
        return;
    uv_timer_stop(&timer);
    pending->task = (struct task){write_tally, on_tally_written, .durable = false};
    store_submit(&pending->task);
    pending = NULL;
}

static Pretune__TypeStats *read_type(struct db *db, const char *name)
{
    Pretune__TypeStats *type = NEW(Pretune__TypeStats);
    sqlite3_stmt *row = DB_QUERY(
        db, "SELECT hits, misses, plan_hits FROM type_counts WHERE type = ?", DB_TEXT(name));

    pretune__type_stats__init(type);
    type->type = must_strdup(name);
    if (db_step(db, row)) {
        type->hits = (uint64_t)sqlite3_column_int64(row, 0);
        type->misses = (uint64_t)sqlite3_column_int64(row, 1);
        type->plan_hits = (uint64_t)sqlite3_column_int64(row, 2);
    }
    type->entries =
        (uint64_t)DB_RUN(db, "SELECT count(*) FROM entries WHERE type = ?", DB_TEXT(name));
    return type;
}

void counts_read(struct db *db, Pretune__Stats *stats)
{
    for (int i = 0; i < TYPE_COUNT; i++)
        APPEND(stats->types, stats->n_types) = read_type(db, problem_types[i].name);
    stats->bans = (uint64_t)db_run(db, db_bind(db, "SELECT count(*) FROM bans", NULL, 0));
}
