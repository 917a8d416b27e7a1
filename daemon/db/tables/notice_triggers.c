#include "daemon/db/tables/notice_triggers.h"

#include "daemon/db/peers/notices.h"
#include "daemon/db/tables/environment_sql.h"
#include "proto/base/memory.h"

#define NOTE_KEY_OF(row)                                                                      \
    "SELECT note_key(" ENVIRONMENT_KEY ", " row ".problem) FROM environments WHERE id = " row \
    ".environment"

/* Candidates and plans are only written together with their entry, and hits change no answer. */
static const struct {
    const char *event, *action;
} triggers[] = {
    {"INSERT ON entries", NOTE_KEY_OF("NEW")},
    {"UPDATE OF effort, stale, pinned_unix_ms, revision ON entries", NOTE_KEY_OF("NEW")},
    {"DELETE ON entries", NOTE_KEY_OF("OLD")},
    {"DELETE ON plans",
     "SELECT note_key(" ENVIRONMENT_KEY ", problem) FROM entries JOIN "
     "environments ON environments.id = environment WHERE entries.id = OLD.entry"},
    {"INSERT ON bans", NOTE_KEY_OF("NEW")},
    {"UPDATE ON bans", NOTE_KEY_OF("NEW")},
    {"DELETE ON bans", NOTE_KEY_OF("OLD")},
    {"INSERT ON backlog", "SELECT note_backlog()"},
    {"UPDATE OF state, device ON backlog", "SELECT note_backlog()"},
    {"DELETE ON backlog", "SELECT note_backlog()"},
    {"INSERT ON library_folders", "SELECT note_libraries()"},
    {"DELETE ON library_folders", "SELECT note_libraries()"},
};

/* The SQL functions that the triggers call. */
static const struct {
    const char *name;
    int argument_count;
    enum notice kind;
} functions[] = {
    {"note_key", 7, NOTICE_KEY},
    {"note_backlog", 0, NOTICE_BACKLOG},
    {"note_libraries", 0, NOTICE_LIBRARIES},
};

static char *text_of(sqlite3_value *value)
{
    const unsigned char *text = sqlite3_value_text(value);

    return text ? (char *)text : "";
}

/* The values are the columns of ENVIRONMENT_KEY, and then the problem. */
static uint32_t hash_key(sqlite3_value **values)
{
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;

    environment.gpu = text_of(values[0]);
    environment.compute_capability = (uint32_t)sqlite3_value_int(values[1]);
    environment.sm_count = (uint32_t)sqlite3_value_int(values[2]);
    environment.profile = sqlite3_value_int(values[3]);
    environment.cudnn_id = text_of(values[4]);
    environment.cublaslt_id = text_of(values[5]);
    return notices_hash(&environment, text_of(values[6]));
}

static void note(sqlite3_context *context, int count, sqlite3_value **values)
{
    notices_note(*(const enum notice *)sqlite3_user_data(context), count ? hash_key(values) : 0);
}

void notice_triggers_create(struct db *db)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        db_check(db, sqlite3_create_function(db->handle, functions[i].name,
                                             functions[i].argument_count, SQLITE_UTF8,
                                             (void *)&functions[i].kind, note, NULL, NULL));
    for (size_t i = 0; i < COUNT_OF(triggers); i++) {
        char *sql = must_format("CREATE TEMP TRIGGER notice_%zu AFTER %s BEGIN %s; END", i,
                                triggers[i].event, triggers[i].action);
        db_execute(db, sql);
        free(sql);
    }
}
