#include "daemon/db/peers/notices.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "daemon/db/peers/peers.h"
#include "daemon/db/tables/entry_sql.h"
#include "proto/base/memory.h"

/* A transaction that changes more announces that everything has changed. */
#define MAX_NOTED (MAX_NOTICES / 4)

/* In the ring, a notice has its author's number, then its kind, and then a key's hash. */
#define AUTHOR_SHIFT 36
#define KIND_SHIFT 32
#define KIND_MASK 15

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

/* Only the writer uses these. */
static struct {
    bool kinds[NOTICE_COUNT];
    size_t key_count;
    uint32_t keys[MAX_NOTED];
} noted;

/* Only the loop uses these. */
static struct notice_watcher watcher;
static uint64_t followed;

uint32_t notices_hash(const Pretune__Environment *e, const char *problem)
{
    const char *const texts[] = {e->gpu, e->cudnn_id, e->cublaslt_id, problem};
    uint64_t hash =
        (uint64_t)e->compute_capability << 33 | (uint64_t)e->sm_count << 1 | !!e->profile;

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        hash = XXH3_64bits_withSeed(texts[i], strlen(texts[i]), hash);
    return (uint32_t)hash;
}

static uint64_t pack(enum notice kind, uint32_t key_hash)
{
    return (uint64_t)peers_own_number() << AUTHOR_SHIFT | (uint64_t)kind << KIND_SHIFT | key_hash;
}

static enum notice kind_of(uint64_t notice)
{
    return (enum notice)(notice >> KIND_SHIFT & KIND_MASK);
}

static bool is_own(uint64_t notice)
{
    return notice >> AUTHOR_SHIFT == pack(0, 0) >> AUTHOR_SHIFT;
}

/* Whether the ring may have lost a notice after that position. A writer fills it ahead of the
 * number that it has announced. */
static bool is_overrun(uint64_t position)
{
    return peers_state()->announced - position > MAX_NOTICES - MAX_NOTED - NOTICE_COUNT;
}

/* ---- Noting ---- */

static char *text_of(sqlite3_value *value)
{
    const unsigned char *text = sqlite3_value_text(value);

    return text ? (char *)text : "";
}

static void note_key(sqlite3_context *context, int count, sqlite3_value **values)
{
    Pretune__Environment environment = PRETUNE__ENVIRONMENT__INIT;

    (void)context;
    (void)count;
    environment.gpu = text_of(values[0]);
    environment.compute_capability = (uint32_t)sqlite3_value_int(values[1]);
    environment.sm_count = (uint32_t)sqlite3_value_int(values[2]);
    environment.profile = sqlite3_value_int(values[3]);
    environment.cudnn_id = text_of(values[4]);
    environment.cublaslt_id = text_of(values[5]);
    uint32_t hash = notices_hash(&environment, text_of(values[6]));
    if (noted.key_count == MAX_NOTED)
        noted.kinds[NOTICE_EVERYTHING] = true;
    else if (noted.key_count == 0 || noted.keys[noted.key_count - 1] != hash)
        noted.keys[noted.key_count++] = hash;
}

static void note_kind(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    (void)values;
    *(bool *)sqlite3_user_data(context) = true;
}

static void define(struct db *db, const char *name, int arguments, bool *flag)
{
    db_check(db, sqlite3_create_function(db->handle, name, arguments, SQLITE_UTF8, flag,
                                         flag ? note_kind : note_key, NULL, NULL));
}

void notices_watch(struct db *db)
{
    define(db, "note_key", 7, NULL);
    define(db, "note_backlog", 0, &noted.kinds[NOTICE_BACKLOG]);
    define(db, "note_libraries", 0, &noted.kinds[NOTICE_LIBRARIES]);
    for (size_t i = 0; i < COUNT_OF(triggers); i++) {
        char *sql = must_format("CREATE TEMP TRIGGER notice_%zu AFTER %s BEGIN %s; END", i,
                                triggers[i].event, triggers[i].action);
        db_execute(db, sql);
        free(sql);
    }
}

/* ---- Announcing ---- */

void notices_settle(void)
{
    struct shared_state *shared = peers_state();

    memset(noted.kinds, 0, sizeof noted.kinds);
    noted.key_count = 0;
    shared->settled = shared->announced;
}

void notices_announce(void)
{
    struct shared_state *shared = peers_state();
    uint64_t position = shared->announced;

    for (enum notice kind = 0; kind < NOTICE_COUNT; kind++)
        if (noted.kinds[kind])
            shared->notices[position++ % MAX_NOTICES] = pack(kind, 0);
    for (size_t i = 0; !noted.kinds[NOTICE_EVERYTHING] && i < noted.key_count; i++)
        shared->notices[position++ % MAX_NOTICES] = pack(NOTICE_KEY, noted.keys[i]);
    shared->announced = position;
}

void notices_announce_everything(void)
{
    noted.kinds[NOTICE_EVERYTHING] = true;
    notices_announce();
}

bool notices_mention(uint64_t position, uint32_t key_hash)
{
    const struct shared_state *shared = peers_state();

    if (is_overrun(position))
        return true;
    for (; position != shared->announced; position++) {
        uint64_t notice = shared->notices[position % MAX_NOTICES];
        if (!is_own(notice) && (kind_of(notice) == NOTICE_EVERYTHING ||
                                (kind_of(notice) == NOTICE_KEY && (uint32_t)notice == key_hash)))
            return true;
    }
    return false;
}

/* ---- Following ---- */

void notices_start(struct notice_watcher given)
{
    watcher = given;
    followed = peers_state()->settled;
}

static void pass_on(enum notice kind, uint32_t key_hash)
{
    if (kind == NOTICE_KEY)
        watcher.on_key(key_hash);
    if (kind == NOTICE_EVERYTHING)
        watcher.on_any_key();
    if (kind == NOTICE_EVERYTHING || kind == NOTICE_BACKLOG)
        watcher.on_backlog();
    if (kind == NOTICE_EVERYTHING || kind == NOTICE_LIBRARIES)
        watcher.on_libraries();
}

void notices_follow(void)
{
    const struct shared_state *shared = peers_state();
    uint64_t first = followed;
    uint64_t end = shared->settled;

    if (end == first)
        return;
    followed = end;
    bool is_lost = end - first > MAX_NOTICES;
    for (uint64_t position = first; !is_lost && position != end; position++) {
        uint64_t notice = shared->notices[position % MAX_NOTICES];
        if (!is_own(notice))
            pass_on(kind_of(notice), (uint32_t)notice);
    }
    if (is_lost || is_overrun(first))
        pass_on(NOTICE_EVERYTHING, 0);
}

void notices_assume_any_change(void)
{
    pass_on(NOTICE_EVERYTHING, 0);
}

uint64_t notices_position(void)
{
    return followed;
}

bool notices_are_unsettled(void)
{
    return peers_state()->settled != peers_state()->announced;
}
