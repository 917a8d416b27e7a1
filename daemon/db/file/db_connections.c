#include "daemon/db/file/db_connections.h"

#include <inttypes.h>
#include <pthread.h>

#include "daemon/base/log.h"
#include "daemon/db/file/replacement.h"
#include "daemon/db/file/schema.h"
#include "daemon/db/peers/notices.h"
#include "daemon/db/peers/peers.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define THAW_PAUSE_MS 1000
#define SALVAGE_PAUSE_MS 60000 /* after one that failed, most likely for want of room */

static const char *path;

/* The locks are taken in this order: the turn to write, this one with the turn to connect, and then
 * that of the connections, which is held alone while they are replaced. */
static pthread_mutex_t connecting_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t connections_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static struct db connections[ROLE_COUNT];
static struct error frozen; /* why the file cannot be written, while is_frozen */
static _Atomic bool is_frozen;
static _Atomic uint64_t connected_version;
static _Atomic bool is_damaged;
static _Atomic bool was_reconnected;
static _Atomic int64_t next_salvage_ms;

/* Only the writer uses these. */
static int64_t next_thaw_ms;
static int64_t changes_before;
static bool is_writing;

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

/* ---- Connecting ---- */

static bool begin_connecting(struct error *error)
{
    pthread_mutex_lock(&connecting_lock);
    if (peers_lock(PEERS_CONNECT_LOCK, error))
        return true;
    pthread_mutex_unlock(&connecting_lock);
    return false;
}

static void end_connecting(void)
{
    peers_unlock(PEERS_CONNECT_LOCK);
    pthread_mutex_unlock(&connecting_lock);
}

/* It changes when the connections have to be made again. A frozen one notices no write. */
static uint64_t version_of_file(bool counts_writes)
{
    return peers_state()->replacements + (counts_writes ? peers_state()->settled : 0);
}

static bool are_connections_outdated(void)
{
    return connected_version != version_of_file(is_frozen);
}

/* Closing may empty the write-ahead log and remove it by its name, which is for the last daemon to
 * do, and only if the name still belongs to its file. */
static void disconnect(bool has_lock)
{
    bool leaves_log = !has_lock || is_damaged || are_connections_outdated() || peers_exist();

    for (int role = ROLE_COUNT - 1; role >= 0; role--) {
        if (leaves_log && connections[role].handle)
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

/* The file is never migrated under a daemon that runs. */
static bool check_format_of_peers(struct error *error)
{
    struct db db;
    int64_t version = 0;

    if (!peers_exist())
        return true;
    db_connect(&db, path, DB_READS);
    bool is_earlier =
        schema_read_version(&db, &version, error) && version > 0 && !schema_is_latest(version);
    db_close(&db);
    return !is_earlier || fail(error, STATUS_BAD_VERSION,
                               "an earlier version of pretuned is using the database %s; this one "
                               "can start when that has ended",
                               path);
}

static bool connect_writer(struct error *error)
{
    struct db *db = &connections[ROLE_WRITER];

    if (!replacement_finish(path, error) || !check_format_of_peers(error) ||
        !schema_open(db, path, SCHEMA_LATEST, error))
        return false;
    notices_watch(db);
    db_begin(db, false);
    return db_end(db, error);
}

/* The connections need closing afterwards even if it fails. Without the shared file, `frozen` says
 * why already. */
static bool connect_all(struct error *error)
{
    struct error ignored;

    *error = frozen;
    is_frozen = !peers_are_attached() || !connect_writer(error) ||
                !connect_from(ROLE_LOOKER, DB_READS, error);
    connected_version = version_of_file(is_frozen);
    if (!is_frozen) {
        peers_join();
        return true;
    }
    is_damaged |= connections[ROLE_WRITER].damaged;
    disconnect(true);
    frozen = *error;
    return connect_from(ROLE_WRITER, DB_FROZEN, &ignored) && error->status != STATUS_BAD_VERSION;
}

/* With the turn to connect. */
static bool reconnect(struct salvage *salvage, struct error *error)
{
    struct error failure;

    pthread_rwlock_wrlock(&connections_lock);
    bool was_replaced = !is_frozen && are_connections_outdated();
    disconnect(true);
    bool ok = !salvage || replacement_make(salvage, error);
    if (was_replaced || (salvage && ok))
        is_damaged = false;
    connect_all(&failure);
    pthread_rwlock_unlock(&connections_lock);
    return ok;
}

/* For any thread, between transactions. */
static void follow_replacement(void)
{
    struct error ignored;

    if (!are_connections_outdated() || !begin_connecting(&ignored))
        return;
    if (are_connections_outdated()) {
        reconnect(NULL, &ignored);
        was_reconnected = true;
    }
    end_connecting();
}

/* ---- Mending ---- */

/* With both turns, so that nothing writes the file or closes it. Another daemon may have salvaged
 * it meanwhile. */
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

static bool salvage_with_lock(bool is_ours, struct error *error)
{
    bool ok = peers_lock(PEERS_WRITE_LOCK, error) && begin_connecting(error);

    if (ok) {
        ok = replace_damaged(is_ours, error);
        end_connecting();
    } else {
        next_salvage_ms = clock_ms() + SALVAGE_PAUSE_MS;
    }
    peers_unlock(PEERS_WRITE_LOCK);
    return ok;
}

static bool attach(struct error *error)
{
    pthread_mutex_lock(&connecting_lock);
    bool ok = peers_attach(path, error);
    if (!ok) {
        pthread_rwlock_wrlock(&connections_lock);
        frozen = *error;
        pthread_rwlock_unlock(&connections_lock);
    }
    pthread_mutex_unlock(&connecting_lock);
    return ok;
}

static bool thaw(void)
{
    struct error error;

    next_thaw_ms = clock_ms() + THAW_PAUSE_MS;
    if (!attach(&error) || !begin_connecting(&error))
        return false;
    reconnect(NULL, &error);
    end_connecting();
    return !is_frozen;
}

bool db_connections_open(const char *given_path, bool is_ours, struct error *error)
{
    path = given_path;
    if ((!attach(error) && error->status == STATUS_DENIED) || !begin_connecting(error))
        return false;
    bool ok = connect_all(error);
    end_connecting();
    if (is_damaged && salvage_with_lock(is_ours, error))
        ok = !is_frozen;
    if (ok && is_frozen)
        note_trouble(error);
    if (!ok)
        disconnect(false);
    return ok;
}

void db_connections_close(void)
{
    struct error ignored;
    bool has_lock = !peers_exist() && begin_connecting(&ignored);

    disconnect(has_lock);
    if (has_lock)
        end_connecting();
}

bool db_connections_needs_mending(void)
{
    return is_damaged && clock_ms() >= next_salvage_ms;
}

bool db_connections_mend(void)
{
    struct error error;

    follow_replacement();
    if (db_connections_needs_mending()) {
        if (salvage_with_lock(true, &error))
            was_reconnected = true;
        else
            note_trouble(&error);
    } else if (is_frozen && clock_ms() >= next_thaw_ms && thaw()) {
        was_reconnected = true;
    }
    return atomic_exchange(&was_reconnected, false);
}

/* ---- Transactions ---- */

struct db *db_connections_begin(enum role role, bool writes, bool durable)
{
    struct db *db = &connections[role];
    struct error error;
    bool has_lock = writes && peers_lock(PEERS_WRITE_LOCK, &error);

    follow_replacement();
    pthread_rwlock_rdlock(&connections_lock);
    if (writes && !has_lock)
        db_fail(db, error.message);
    if (!is_frozen && are_connections_outdated())
        db_fail(db, "another pretuned is replacing it, so ask again");
    if (has_lock)
        notices_settle();
    if (role == ROLE_WRITER) {
        changes_before = sqlite3_total_changes64(db->handle);
        is_writing = has_lock;
    }
    /* Only a write that was synced shows that the disk works again. */
    (has_lock && !is_frozen ? db_begin_writing : db_begin)(db,
                                                           durable || (writes && has_trouble()));
    return db;
}

static bool commit(enum role role, struct error *error)
{
    struct db *db = &connections[role];

    if (role != ROLE_WRITER || !is_writing)
        return db_end(db, error);
    if (!db->failed && !db->discards)
        notices_announce();
    bool ok = db_end(db, error);
    notices_settle();
    peers_unlock(PEERS_WRITE_LOCK);
    return ok;
}

bool db_connections_end(enum role role, uint64_t *used_bytes, struct error *error)
{
    struct db *db = &connections[role];
    bool writes = role == ROLE_WRITER && !db->discards &&
                  sqlite3_total_changes64(db->handle) != changes_before;
    uint64_t bytes = writes ? db_used_bytes(db) : 0;
    bool ok = commit(role, error);

    if (db->damaged)
        is_damaged = true;
    if (!ok && role == ROLE_WRITER && is_frozen)
        *error = frozen;
    if (!ok && db_connections_needs_mending())
        error_set(error, STATUS_FAILED, "%s; it is being salvaged, so ask again", error->message);
    /* What is said of a damaged file is said by its salvage. */
    if ((!ok || writes) && !is_damaged)
        note_trouble(ok ? NULL : error);
    pthread_rwlock_unlock(&connections_lock);
    *used_bytes = ok ? bytes : 0;
    return ok;
}

void db_connections_read_stats(Pretune__DatabaseStats *stats)
{
    pthread_mutex_lock(&news_lock);
    stats->trouble = must_strdup(trouble.message);
    stats->set_aside = must_strdup(aside_path);
    pthread_mutex_unlock(&news_lock);
}
