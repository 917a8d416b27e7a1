#include "daemon/cache/counts.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>
#include <uv.h>

#include "daemon/db/db_tasks.h"
#include "daemon/db/tables/counter_sql.h"
#include "proto/base/memory.h"
#include "proto/libs/identity.h"
#include "proto/result/filter.h"
#include "proto/result/reason.h"
#include "proto/wire/message.h"

#define FLUSH_DELAY_MS 250
#define RETRY_DELAY_MS 2000
#define MAX_SOURCES 32  /* in one write; further ones count as unknown */
#define MAX_MISSES 4096 /* problems whose misses one write records by name */
#define MAX_SUBJECT_BYTES 1024
#define MAX_GPU_NAME_BYTES 255
#define MAX_GAIN_MS 1e9

struct entry_hits {
    int64_t entry_id;
    uint64_t hits;
    UT_hash_handle hh;
};

struct miss {
    const struct problem_type *type;
    double count;
    UT_hash_handle hh;
    char problem[];
};

/* The counts of one GPU model with one pair of libraries. */
struct source {
    char *gpu, *cudnn_id, *cublaslt_id;
    double values[TYPE_COUNT][COUNTER_COUNT];
    struct miss *misses;
};

/* What has been counted and not yet written. */
struct pending_counts {
    struct db_task task;
    struct source *sources[MAX_SOURCES];
    size_t source_count;
    size_t miss_count;
    double reasons[REASON_COUNT];
    double launch_ms;
    struct entry_hits *entries;
};

static struct pending_counts *pending;
static size_t writes_in_progress;
static uv_timer_t timer;

static void on_timer(uv_timer_t *handle);

void counts_start(void)
{
    uv_timer_init(uv_default_loop(), &timer);
}

/* ---- Counting ---- */

/* Returns the pending counts. If there were none, their write is due after `delay_ms`. */
static struct pending_counts *pending_due_in(uint64_t delay_ms)
{
    if (!pending) {
        pending = NEW(struct pending_counts);
        uv_timer_start(&timer, on_timer, delay_ms, 0);
    }
    return pending;
}

/* Adds the source if it is new. The last place is for all that do not fit, and has no GPU name. */
static struct source *find_source(struct pending_counts *counts, const char *gpu,
                                  const char *cudnn_id, const char *cublaslt_id)
{
    for (size_t i = 0; i < counts->source_count; i++) {
        struct source *source = counts->sources[i];
        if (strcmp(source->cudnn_id, cudnn_id) == 0 &&
            strcmp(source->cublaslt_id, cublaslt_id) == 0 && strcmp(source->gpu, gpu) == 0)
            return source;
    }
    if (counts->source_count == MAX_SOURCES)
        return counts->sources[MAX_SOURCES - 1];
    bool is_last = counts->source_count == MAX_SOURCES - 1;
    struct source *source = counts->sources[counts->source_count++] = NEW(struct source);
    source->gpu = must_strdup(is_last ? "" : gpu);
    source->cudnn_id = must_strdup(cudnn_id);
    source->cublaslt_id = must_strdup(cublaslt_id);
    return source;
}

static struct source *source_of(const Pretune__Environment *e)
{
    return find_source(pending_due_in(FLUSH_DELAY_MS), e->gpu, e->cudnn_id, e->cublaslt_id);
}

static void add_entry_hits(struct pending_counts *counts, int64_t entry_id, uint64_t hits)
{
    struct entry_hits *found;

    HASH_FIND(hh, counts->entries, &entry_id, sizeof entry_id, found);
    if (!found) {
        found = NEW(struct entry_hits);
        found->entry_id = entry_id;
        HASH_ADD(hh, counts->entries, entry_id, sizeof entry_id, found);
    }
    found->hits += hits;
}

static void add_miss(struct source *source, const struct problem_type *type, const char *problem,
                     double count)
{
    struct miss *found;

    HASH_FIND_STR(source->misses, problem, found);
    if (!found && pending->miss_count == MAX_MISSES)
        return;
    if (!found) {
        found = must(calloc(1, sizeof *found + strlen(problem) + 1));
        found->type = type;
        memcpy(found->problem, problem, strlen(problem));
        HASH_ADD_STR(source->misses, problem, found);
        pending->miss_count++;
    }
    found->count += count;
}

void counts_hit(const Pretune__Environment *environment, const struct slot *slot, bool with_plan)
{
    double *values = source_of(environment)->values[slot->type - problem_types];

    values[COUNTER_HITS]++;
    values[COUNTER_PLAN_HITS] += with_plan;
    add_entry_hits(pending, slot->entry_id, 1);
}

/* The text of a captured graph can be long, so it is cut, and its hash tells it from others. */
void counts_miss(const Pretune__Environment *environment, const struct slot *slot)
{
    struct source *source = source_of(environment);
    char subject[MAX_SUBJECT_BYTES + 32];

    source->values[slot->type - problem_types][COUNTER_MISSES]++;
    if (snprintf(subject, MAX_SUBJECT_BYTES + 1, "%s", slot->problem) > MAX_SUBJECT_BYTES)
        sprintf(subject + MAX_SUBJECT_BYTES, "... %016" PRIx64, filter_hash(slot->problem));
    add_miss(source, slot->type, subject, 1);
}

void counts_job(const struct slot *slot, double took_ms)
{
    Pretune__Entry *key = index_key_of(slot);
    double *values = source_of(key->environment)->values[slot->type - problem_types];

    values[COUNTER_JOBS]++;
    values[COUNTER_TUNING_MS] += took_ms;
    message_free(key);
}

void counts_stepped_aside(const char *reason, uint32_t count)
{
    int found = REASON_COUNT - 1;

    while (found > REASON_NONE && strcmp(reason_name(found), reason) != 0)
        found--;
    pending_due_in(FLUSH_DELAY_MS)->reasons[found] += count;
}

void counts_time_gained(const Pretune__Environment *environment, const Pretune__TimeGained *gain)
{
    static const Pretune__Environment unknown = PRETUNE__ENVIRONMENT__INIT;
    struct error ignored;
    const struct problem_type *type = problem_type_find(gain->type, &ignored);
    bool is_named = environment && strlen(environment->gpu) <= MAX_GPU_NAME_BYTES &&
                    identity_is_valid(environment->cudnn_id) &&
                    identity_is_valid(environment->cublaslt_id);

    if (!(fabs(gain->gained_ms) <= MAX_GAIN_MS))
        return;
    if (type)
        source_of(is_named ? environment : &unknown)
            ->values[type - problem_types][COUNTER_GAINED_MS] += gain->gained_ms;
    else if (!*gain->type)
        pending_due_in(FLUSH_DELAY_MS)->launch_ms -= gain->gained_ms;
}

/* ---- Writing ----
 *
 * 1. on_timer() calls counts_flush(), which hands the pending counts to a database task.
 * 2. write_counts() adds them to the tables, on the writer's thread.
 * 3. on_counts_written() frees them. After a failure it first adds them to the next write. */

static void write_counts(struct db_task *task, struct db *db);
static void on_counts_written(struct db_task *task, const struct error *error);

/* While a write is slow, new counts collect in `pending`, and not in a queue of further writes. */
static void on_timer(uv_timer_t *handle)
{
    if (writes_in_progress > 0)
        uv_timer_start(handle, on_timer, FLUSH_DELAY_MS / 10, 0);
    else
        counts_flush();
}

void counts_flush(void)
{
    if (!pending)
        return;
    uv_timer_stop(&timer);
    pending->task = (struct db_task){write_counts, on_counts_written, .durable = false};
    writes_in_progress++;
    db_tasks_submit(&pending->task);
    pending = NULL;
}

static void write_source(struct db *db, const struct source *source)
{
    int64_t id = counter_sql_source(db, source->gpu, source->cudnn_id, source->cublaslt_id);

    for (int type = 0; type < TYPE_COUNT; type++)
        for (int counter = 0; counter < COUNTER_COUNT; counter++)
            counter_sql_add(db, counter_names[counter], id, problem_types[type].name, "",
                            source->values[type][counter]);
    for (const struct miss *miss = source->misses; miss; miss = miss->hh.next)
        counter_sql_add(db, COUNTER_ROW_MISS, id, miss->type->name, miss->problem, miss->count);
}

static void write_counts(struct db_task *task, struct db *db)
{
    const struct pending_counts *counts = (struct pending_counts *)task;

    for (size_t i = 0; i < counts->source_count; i++)
        write_source(db, counts->sources[i]);
    for (int reason = 0; reason < REASON_COUNT; reason++)
        counter_sql_add(db, COUNTER_ROW_STEPPED_ASIDE, 0, "",
                        reason ? reason_name(reason) : "other", counts->reasons[reason]);
    counter_sql_add(db, COUNTER_ROW_LAUNCH_MS, 0, "", "", counts->launch_ms);
    for (const struct entry_hits *entry = counts->entries; entry; entry = entry->hh.next)
        DB_RUN(db, "UPDATE entries SET hits = hits + ?, used_unix_s = ? WHERE id = ?",
               DB_INT(entry->hits), DB_INT(time(NULL)), DB_INT(entry->entry_id));
    counter_sql_tidy(db);
}

static void add_to_pending(const struct pending_counts *failed)
{
    struct pending_counts *counts = pending_due_in(RETRY_DELAY_MS);

    for (size_t i = 0; i < failed->source_count; i++) {
        const struct source *from = failed->sources[i];
        struct source *to = find_source(counts, from->gpu, from->cudnn_id, from->cublaslt_id);
        for (int type = 0; type < TYPE_COUNT; type++)
            for (int counter = 0; counter < COUNTER_COUNT; counter++)
                to->values[type][counter] += from->values[type][counter];
        for (const struct miss *miss = from->misses; miss; miss = miss->hh.next)
            add_miss(to, miss->type, miss->problem, miss->count);
    }
    for (int reason = 0; reason < REASON_COUNT; reason++)
        counts->reasons[reason] += failed->reasons[reason];
    counts->launch_ms += failed->launch_ms;
    for (const struct entry_hits *entry = failed->entries; entry; entry = entry->hh.next)
        add_entry_hits(counts, entry->entry_id, entry->hits);
}

static void free_source(struct source *source)
{
    struct miss *miss = source->misses;

    HASH_CLEAR(hh, source->misses);
    for (struct miss *next; miss; miss = next) {
        next = miss->hh.next;
        free(miss);
    }
    free(source->gpu);
    free(source->cudnn_id);
    free(source->cublaslt_id);
    free(source);
}

static void on_counts_written(struct db_task *task, const struct error *error)
{
    struct pending_counts *counts = (struct pending_counts *)task;
    struct entry_hits *entry = counts->entries;

    writes_in_progress--;
    if (error)
        add_to_pending(counts);
    HASH_CLEAR(hh, counts->entries);
    for (struct entry_hits *next; entry; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
    for (size_t i = 0; i < counts->source_count; i++)
        free_source(counts->sources[i]);
    free(counts);
}
