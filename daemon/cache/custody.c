#include "daemon/cache/custody.h"

#include <inttypes.h>
#include <pthread.h>

#include "daemon/cache/salvage.h"
#include "daemon/cache/schema.h"
#include "daemon/log.h"
#include "proto/memory.h"
#include "proto/stream.h"

#define THAW_PAUSE_MS 1000
#define SALVAGE_PAUSE_MS 60000 /* after one that failed, most likely for want of room */

static const char *path;

/* The writer holds it alone while it replaces them. */
static pthread_rwlock_t connections_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static struct db connections[ROLE_COUNT];
static struct error frozen; /* why the file cannot be written, unless STATUS_OK */
static _Atomic bool is_damaged;
static _Atomic int64_t next_salvage_ms;
static int64_t next_thaw_ms;
static int64_t changes_before;

static pthread_mutex_t news_lock = PTHREAD_MUTEX_INITIALIZER;
static struct error trouble; /* until something is written again */
static char aside_path[PATH_MAX];

/* Logs only a change. NULL for none. */
static void note_trouble(const struct error *error)
{
    pthread_mutex_lock(&news_lock);
    if (error && strcmp(error->message, trouble.message) != 0)
        log_error("%s; hits go on", error->message);
    else if (!error && trouble.status != STATUS_OK)
        log_info("the database %s is being written again", path);
    trouble = error ? *error : (struct error){STATUS_OK, ""};
    pthread_mutex_unlock(&news_lock);
}

static bool has_trouble(void)
{
    pthread_mutex_lock(&news_lock);
    bool has = trouble.status != STATUS_OK;
    pthread_mutex_unlock(&news_lock);
    return has;
}

static void disconnect(void)
{
    for (int role = ROLE_COUNT - 1; role >= 0; role--) {
        if (is_damaged && connections[role].handle)
            db_leave_log(&connections[role], true);
        db_close(&connections[role]);
    }
}

/* Reading the version opens the log too, while descriptors are not short. */
static bool connect_from(enum role first, enum db_access access, struct error *error)
{
    bool ok = true;

    for (enum role role = first; role < ROLE_COUNT; role++) {
        int64_t version;
        db_connect(&connections[role], path, access);
        ok = schema_read_version(&connections[role], &version, error) && ok &&
             (schema_is_latest(version) ||
              fail(error, STATUS_FAILED, "%s is of an earlier format, and cannot be migrated",
                   path));
    }
    return ok;
}

/* The connections need closing afterwards even if it fails. */
static bool connect_all(struct error *error)
{
    struct error ignored;

    frozen.status = STATUS_OK;
    if (schema_open(&connections[ROLE_WRITER], path, SCHEMA_LATEST, error) &&
        connect_from(ROLE_LOOKER, DB_READS, error))
        return true;
    is_damaged |= connections[ROLE_WRITER].damaged;
    disconnect();
    frozen = *error;
    return connect_from(ROLE_WRITER, DB_FROZEN, &ignored) && error->status != STATUS_BAD_VERSION;
}

static bool reconnect(struct salvage *salvage, struct error *error)
{
    struct error failure;

    pthread_rwlock_wrlock(&connections_lock);
    disconnect();
    bool ok = !salvage || salvage_swap(salvage, error);
    if (salvage && ok)
        is_damaged = false;
    connect_all(&failure);
    pthread_rwlock_unlock(&connections_lock);
    return ok;
}

static bool replace_damaged(bool is_ours, struct error *error)
{
    struct salvage salvage = {path, is_ours, .entries = 0};

    if (!salvage_is_needed(path)) {
        is_damaged = false;
        return reconnect(NULL, error);
    }
    bool is_copied = salvage_copy(&salvage, error);

    /* Closing the salvage's connection has dropped the locks of the others. */
    if (!reconnect(is_copied ? &salvage : NULL, error) || !is_copied) {
        next_salvage_ms = clock_ms() + SALVAGE_PAUSE_MS;
        return error->status != STATUS_BAD_VERSION &&
               fail(error, STATUS_FAILED, "the database %s is damaged, and cannot be salvaged: %s",
                    path, error->message);
    }
    log_error("the database %s was damaged and is set aside as %s; the %" PRIu64
              " entries that could be read are kept",
              path, salvage.aside_path, salvage.entries);
    pthread_mutex_lock(&news_lock);
    memcpy(aside_path, salvage.aside_path, sizeof aside_path);
    trouble = (struct error){STATUS_OK, ""};
    pthread_mutex_unlock(&news_lock);
    return true;
}

bool custody_open(const char *given_path, bool is_ours, struct error *error)
{
    path = given_path;
    bool ok = connect_all(error);
    if (is_damaged && replace_damaged(is_ours, error))
        ok = frozen.status == STATUS_OK;
    if (ok && frozen.status != STATUS_OK)
        note_trouble(error);
    if (!ok)
        disconnect();
    return ok;
}

void custody_close(void)
{
    disconnect();
}

bool custody_needs_mending(void)
{
    return is_damaged && clock_ms() >= next_salvage_ms;
}

bool custody_mend(void)
{
    struct error error;

    if (custody_needs_mending()) {
        if (replace_damaged(true, &error))
            return true;
        note_trouble(&error);
    } else if (frozen.status != STATUS_OK && clock_ms() >= next_thaw_ms) {
        reconnect(NULL, &error);
        next_thaw_ms = clock_ms() + THAW_PAUSE_MS;
        return frozen.status == STATUS_OK;
    }
    return false;
}

struct db *custody_begin(enum role role, bool durable)
{
    struct db *db = &connections[role];

    pthread_rwlock_rdlock(&connections_lock);
    if (role == ROLE_WRITER)
        changes_before = sqlite3_total_changes64(db->handle);
    /* Only a write that was synced shows that the disk works again. */
    db_begin(db, durable || (role == ROLE_WRITER && has_trouble()));
    return db;
}

bool custody_end(enum role role, uint64_t *used_bytes, struct error *error)
{
    struct db *db = &connections[role];
    bool writes = role == ROLE_WRITER && !db->discards &&
                  sqlite3_total_changes64(db->handle) != changes_before;
    uint64_t bytes = writes ? db_used_bytes(db) : 0;
    bool ok = db_end(db, error);

    if (db->damaged)
        is_damaged = true;
    if (!ok && role == ROLE_WRITER && frozen.status != STATUS_OK)
        *error = frozen;
    if (!ok && custody_needs_mending())
        error_set(error, STATUS_FAILED, "%s; it is being salvaged, so ask again", error->message);
    /* What is said of a damaged file is said by its salvage. */
    if ((!ok || writes) && !is_damaged)
        note_trouble(ok ? NULL : error);
    pthread_rwlock_unlock(&connections_lock);
    *used_bytes = ok ? bytes : 0;
    return ok;
}

void custody_read_stats(Pretune__DatabaseStats *stats)
{
    pthread_mutex_lock(&news_lock);
    stats->trouble = must_strdup(trouble.message);
    stats->set_aside = must_strdup(aside_path);
    pthread_mutex_unlock(&news_lock);
}
