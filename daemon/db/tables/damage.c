#include "daemon/db/tables/damage.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/log.h"
#include "proto/storage/checksums.h"

/* Damage that does not fit on the list is noted when the row is next read. */
#define MAX_NOTES 4096

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*watcher)(void);
static size_t note_count;
static struct damage_note notes[MAX_NOTES];

void damage_fail(struct db *db, const char *what)
{
    char cause[128];

    snprintf(cause, sizeof cause, "%s is damaged", what);
    db->damaged |= !db->failed;
    db_fail(db, cause);
}

/* If a search names a table or a column that is not there, the schema itself is damaged. */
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

static bool is_noted(struct damage_note note)
{
    for (size_t i = 0; i < note_count; i++)
        if (notes[i].part == note.part && notes[i].id == note.id)
            return true;
    return false;
}

void damage_note(enum damaged_part part, int64_t id, const char *problem)
{
    static const char *const names[] = {"the entry", "a plan", "the kernel cache"};
    struct damage_note note = {part, id};

    pthread_mutex_lock(&lock);
    bool is_new = note_count < MAX_NOTES && !is_noted(note);
    if (is_new)
        notes[note_count++] = note;
    if (is_new && watcher)
        watcher();
    pthread_mutex_unlock(&lock);
    if (is_new)
        log_warning("%s for %.300s is damaged, and counts as missing", names[part], problem);
}

/* It leaves a damaged entry alone, because a new checksum would make that look intact. */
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

void damage_watch(void (*on_noted)(void))
{
    pthread_mutex_lock(&lock);
    watcher = on_noted;
    pthread_mutex_unlock(&lock);
}

const struct damage_note *damage_notes(size_t *count)
{
    pthread_mutex_lock(&lock);
    *count = note_count;
    pthread_mutex_unlock(&lock);
    return notes;
}

void damage_forget(size_t count)
{
    pthread_mutex_lock(&lock);
    note_count -= count;
    memmove(notes, notes + count, note_count * sizeof *notes);
    pthread_mutex_unlock(&lock);
}
