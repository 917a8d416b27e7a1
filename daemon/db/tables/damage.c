#include "daemon/db/tables/damage.h"

#include <pthread.h>
#include <uv.h>

#include "daemon/base/log.h"
#include "daemon/cache/index.h"
#include "daemon/db/db_tasks.h"
#include "daemon/db/tables/loss_sql.h"
#include "proto/base/memory.h"
#include "proto/storage/checksums.h"
#include "proto/wire/message.h"

/* What does not fit is noted when it is next read. */
#define MAX_NOTES 4096

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uv_async_t waking;
static bool is_started;
static size_t note_count;
static struct note {
    enum damaged_part part;
    int64_t id;
} notes[MAX_NOTES];

/* It deals with the first `count` notes, which stay in place until it is done. */
static struct {
    struct db_task task;
    size_t count;
    size_t key_count;
    Pretune__Entry **keys;
} removal;

void damage_fail(struct db *db, const char *what)
{
    char cause[128];

    snprintf(cause, sizeof cause, "%s is damaged", what);
    db->damaged |= !db->failed;
    db_fail(db, cause);
}

/* A search that names what is not there has met a damaged schema. */
static bool finds_damage(struct db *db, const struct checksum_search *search)
{
    sqlite3_stmt *row = NULL;
    int code = sqlite3_prepare_v2(db->handle, search->count_sql, -1, &row, NULL);

    if (code != SQLITE_ERROR)
        db_check(db, code);
    bool finds = code == SQLITE_ERROR || db_run(db, row) > 0;
    sqlite3_finalize(row);
    return finds;
}

void damage_search(struct db *db, bool only_vital)
{
    char what[64];

    for (const struct checksum_search *s = checksum_searches; s->count_sql && !db->failed; s++) {
        snprintf(what, sizeof what, "one of the %s", s->many);
        if ((s->is_vital || !only_vital) && finds_damage(db, s))
            damage_fail(db, what);
    }
}

static bool is_noted(struct note note)
{
    for (size_t i = 0; i < note_count; i++)
        if (notes[i].part == note.part && notes[i].id == note.id)
            return true;
    return false;
}

void damage_note(enum damaged_part part, int64_t id, const char *problem)
{
    static const char *const names[] = {"the entry", "a plan", "the kernel cache"};
    struct note note = {part, id};

    pthread_mutex_lock(&lock);
    bool is_new = note_count < MAX_NOTES && !is_noted(note);
    if (is_new)
        notes[note_count++] = note;
    if (is_new && is_started)
        uv_async_send(&waking);
    pthread_mutex_unlock(&lock);
    if (is_new)
        log_warning("%s for %.300s is damaged, and counts as missing", names[part], problem);
}

/* A pinned entry is left to the salvage that its next reader asks for. */
static void remove_entry(struct db *db, int64_t id)
{
    DB_RUN(db,
           "DELETE FROM entries WHERE id = ?1 AND " ENTRY_IS_UNPINNED " AND "
           "(SELECT " ROW_IS_DAMAGED " FROM checked_entries WHERE id = ?1)",
           DB_INT(id));
    loss_sql_count(db, "entries", 1);
}

/* A damaged entry must not get a new checksum. */
int64_t damage_remove_plans(struct db *db, int64_t entry_id)
{
    if (DB_RUN(db, "SELECT " ROW_IS_DAMAGED " FROM checked_entries WHERE id = ?", DB_INT(entry_id)))
        return 0;
    int64_t takes_all = DB_RUN(
        db, "SELECT " PLANS_ARE_MISLABELLED " FROM checked_entries WHERE id = ?", DB_INT(entry_id));
    DB_RUN(db, "DELETE FROM plans WHERE entry = ? AND (? OR " PLAN_IS_DAMAGED ")", DB_INT(entry_id),
           DB_INT(takes_all));
    if (!db_changed(db))
        return 0;
    int64_t removed = sqlite3_changes64(db->handle);
    DB_RUN(db, "UPDATE entries SET stale = 1 WHERE id = ?", DB_INT(entry_id));
    DB_RUN(db, CHECKSUMS_SET_ENTRIES " WHERE id = ?", DB_INT(entry_id));
    return removed;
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
        if (notes[i].part == DAMAGED_KERNEL_CACHE) {
            remove_kernel_cache(db, notes[i].id);
            continue;
        }
        Pretune__Entry *key = entry_sql_read_key_of(db, notes[i].id);
        if (!key)
            continue;
        APPEND(removal.keys, removal.key_count) = key;
        (notes[i].part == DAMAGED_ENTRY ? remove_entry : remove_plans)(db, notes[i].id);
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
    pthread_mutex_lock(&lock);
    note_count -= removal.count;
    memmove(notes, notes + removal.count, note_count * sizeof *notes);
    pthread_mutex_unlock(&lock);
    removal.count = 0;
    begin_removal(&waking);
}

static void begin_removal(uv_async_t *handle)
{
    (void)handle;
    if (removal.count > 0)
        return;
    pthread_mutex_lock(&lock);
    removal.count = note_count;
    pthread_mutex_unlock(&lock);
    if (removal.count == 0)
        return;
    removal.task = (struct db_task){remove_noted, on_removed, .durable = false};
    db_tasks_submit(&removal.task);
}

void damage_start(void)
{
    uv_async_init(uv_default_loop(), &waking, begin_removal);
    pthread_mutex_lock(&lock);
    is_started = true;
    pthread_mutex_unlock(&lock);
    begin_removal(&waking);
}
