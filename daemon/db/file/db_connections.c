#include "daemon/db/file/db_connections.h"

#include <inttypes.h>
#include <pthread.h>

#include "daemon/base/log.h"
#include "daemon/db/file/file_swap.h"
#include "daemon/db/file/schema.h"
#include "daemon/db/peers/notices.h"
#include "daemon/db/peers/peers.h"
#include "daemon/db/tables/notice_triggers.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define WRITE_RETRY_MS 1000
#define SALVAGE_PAUSE_MS 60000 /* after a failed salvage, which most likely lacked room */

static const char *path;

/* The locks are taken in this order: PEERS_WRITE_LOCK, connecting_lock, PEERS_CONNECT_LOCK,
 * connections_lock. Each transaction holds the last for reading, and reconnect() for writing. */
static pthread_mutex_t connecting_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t connections_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static struct db connections[DB_ROLE_COUNT];
static struct error read_only_cause; /* why the file cannot be written */
static _Atomic bool is_read_only;
static _Atomic uint64_t connected_version;
static _Atomic bool is_damaged;
static _Atomic bool was_reconnected;
static _Atomic int64_t next_salvage_ms;

/* Only the writer uses these. */
static int64_t next_write_retry_ms;
static int64_t changes_before;
static bool is_writing;

static pthread_mutex_t status_lock = PTHREAD_MUTEX_INITIALIZER;
static struct error trouble; /* the last failure, until something is written again */
static char aside_path[PATH_MAX];

/* Remembers the error, or with NULL that writing works. Only a change is logged. */
static void note_trouble(const struct error *error)
{
    pthread_mutex_lock(&status_lock);
    if (error && strcmp(error->message, trouble.message) != 0)
        log_error("%s; hits go on", error->message);
    else if (!error && trouble.status != STATUS_OK)
        log_info("the database %s is being written again", path);
    trouble = error ? *error : (struct error){STATUS_OK, ""};
    pthread_mutex_unlock(&status_lock);
}

static bool has_trouble(void)
{
    pthread_mutex_lock(&status_lock);
    bool has = trouble.status != STATUS_OK;
    pthread_mutex_unlock(&status_lock);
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

/* Returns a number that changes when the connections have to be reopened. An immutable connection
 * does not notice other daemons' writes, so for it those count too. */
static uint64_t version_of_file(bool counts_writes)
{
    return peers_state()->replacements + (counts_writes ? peers_state()->confirmed : 0);
}

static bool are_connections_outdated(void)
{
    return connected_version != version_of_file(is_read_only);
}

/* Closing may empty the write-ahead log and remove it by its name. Only the last daemon may do
 * that, and only if the name still belongs to the file that it has open. */
static void disconnect(bool has_lock)
{
    bool keeps_wal = !has_lock || is_damaged || are_connections_outdated() || peers_exist();

    for (int role = DB_ROLE_COUNT - 1; role >= 0; role--) {
        if (keeps_wal && connections[role].handle)
            db_keep_wal(&connections[role], true);
        db_close(&connections[role]);
    }
}

/* Connects the roles from `first` on. Reading the version also opens the write-ahead log now,
 * before the daemon can run short of file descriptors. */
static bool connect_from(enum db_role first, enum db_access access, struct error *error)
{
    bool ok = true;

    for (enum db_role role = first; role < DB_ROLE_COUNT; role++) {
        int64_t version;
        db_connect(&connections[role], path, access);
        ok = schema_read_version(&connections[role], &version, error) && ok &&
             (schema_is_latest(version) ||
              fail(error, STATUS_FAILED, "%s is of an earlier format, and cannot be migrated",
                   path));
    }
    return ok;
}

/* Fails if running daemons use an earlier format, since the file must not be migrated under
 * them. */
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
    struct db *db = &connections[DB_ROLE_WRITE];

    if (!file_swap_finish(path, error) || !check_format_of_peers(error) ||
        !schema_open(db, path, SCHEMA_LATEST, error))
        return false;
    notice_triggers_create(db);
    db_begin(db, false);
    return db_end(db, error);
}

/* Connects for writing, or failing that read-only. The connections need closing even if it fails.
 * If the file of peers is not attached, `read_only_cause` already says why. */
static bool connect_all(struct error *error)
{
    struct error ignored;

    *error = read_only_cause;
    is_read_only = !peers_are_attached() || !connect_writer(error) ||
                   !connect_from(DB_ROLE_LOOKUP, DB_READS, error);
    connected_version = version_of_file(is_read_only);
    if (!is_read_only) {
        peers_join();
        return true;
    }
    is_damaged |= connections[DB_ROLE_WRITE].damaged;
    disconnect(true);
    read_only_cause = *error;
    return connect_from(DB_ROLE_WRITE, DB_IMMUTABLE, &ignored) &&
           error->status != STATUS_BAD_VERSION;
}

/* Reopens all connections, and in between puts the salvaged file in place if there is one. The
 * caller has called begin_connecting(). Returns false only if the file could not be replaced. */
static bool reconnect(struct salvage *salvage, struct error *error)
{
    struct error failure;

    pthread_rwlock_wrlock(&connections_lock);
    bool was_replaced = !is_read_only && are_connections_outdated();
    disconnect(true);
    bool ok = !salvage || file_swap_make(salvage, error);
    if (was_replaced || (salvage && ok))
        is_damaged = false;
    connect_all(&failure);
    pthread_rwlock_unlock(&connections_lock);
    return ok;
}

/* Reconnects if the connections are outdated. Any thread may call it between transactions. */
static void follow_swap(void)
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

/* ---- Recovering ---- */

/* The caller holds both locks of peers.h, so that no daemon writes the file or closes it. Another
 * daemon may have salvaged it while this one waited for them. */
static bool replace_damaged(bool is_ours, struct error *error)
{
    struct salvage salvage = {path, is_ours, .entries = 0};

    if (!salvage_is_needed(path)) {
        is_damaged = false;
        return reconnect(NULL, error);
    }
    bool is_copied = salvage_copy(&salvage, error);

    /* Reconnect even after a failure: closing the salvage's connection has dropped the file locks
     * of our other connections. */
    if (!reconnect(is_copied ? &salvage : NULL, error) || !is_copied) {
        next_salvage_ms = clock_ms() + SALVAGE_PAUSE_MS;
        return error->status != STATUS_BAD_VERSION &&
               fail(error, STATUS_FAILED, "the database %s is damaged, and cannot be salvaged: %s",
                    path, error->message);
    }
    log_error("the database %s was damaged and is set aside as %s; the %" PRIu64
              " entries that could be read are kept",
              path, salvage.aside_path, salvage.entries);
    pthread_mutex_lock(&status_lock);
    memcpy(aside_path, salvage.aside_path, sizeof aside_path);
    trouble = (struct error){STATUS_OK, ""};
    pthread_mutex_unlock(&status_lock);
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
        read_only_cause = *error;
        pthread_rwlock_unlock(&connections_lock);
    }
    pthread_mutex_unlock(&connecting_lock);
    return ok;
}

static bool retry_writing(void)
{
    struct error error;

    next_write_retry_ms = clock_ms() + WRITE_RETRY_MS;
    if (!attach(&error) || !begin_connecting(&error))
        return false;
    reconnect(NULL, &error);
    end_connecting();
    return !is_read_only;
}

bool db_connections_open(const char *given_path, bool is_ours, struct error *error)
{
    path = given_path;
    if ((!attach(error) && error->status == STATUS_DENIED) || !begin_connecting(error))
        return false;
    bool ok = connect_all(error);
    end_connecting();
    if (is_damaged && salvage_with_lock(is_ours, error))
        ok = !is_read_only;
    if (ok && is_read_only)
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

bool db_connections_need_salvage(void)
{
    return is_damaged && clock_ms() >= next_salvage_ms;
}

bool db_connections_recover(void)
{
    struct error error;

    follow_swap();
    if (db_connections_need_salvage()) {
        if (salvage_with_lock(true, &error))
            was_reconnected = true;
        else
            note_trouble(&error);
    } else if (is_read_only && clock_ms() >= next_write_retry_ms && retry_writing()) {
        was_reconnected = true;
    }
    return atomic_exchange(&was_reconnected, false);
}

/* ---- Transactions ---- */

struct db *db_connections_begin(enum db_role role, bool writes, bool durable)
{
    struct db *db = &connections[role];
    struct error error;
    bool has_lock = writes && peers_lock(PEERS_WRITE_LOCK, &error);

    follow_swap();
    pthread_rwlock_rdlock(&connections_lock);
    if (writes && !has_lock)
        db_fail(db, error.message);
    if (!is_read_only && are_connections_outdated())
        db_fail(db, "another pretuned is replacing it, so ask again");
    if (has_lock)
        notices_confirm();
    if (role == DB_ROLE_WRITE) {
        changes_before = sqlite3_total_changes64(db->handle);
        is_writing = has_lock;
    }
    /* Only a write that was synced shows that the disk works again. */
    (has_lock && !is_read_only ? db_begin_writing : db_begin)(db,
                                                              durable || (writes && has_trouble()));
    return db;
}

static bool commit(enum db_role role, struct error *error)
{
    struct db *db = &connections[role];

    if (role != DB_ROLE_WRITE || !is_writing)
        return db_end(db, error);
    if (!db->failed && !db->discards)
        notices_announce();
    bool ok = db_end(db, error);
    notices_confirm();
    peers_unlock(PEERS_WRITE_LOCK);
    return ok;
}

bool db_connections_end(enum db_role role, uint64_t *used_bytes, struct error *error)
{
    struct db *db = &connections[role];
    bool writes = role == DB_ROLE_WRITE && !db->discards &&
                  sqlite3_total_changes64(db->handle) != changes_before;
    uint64_t bytes = writes ? db_used_bytes(db) : 0;
    bool ok = commit(role, error);

    if (db->damaged)
        is_damaged = true;
    if (!ok && role == DB_ROLE_WRITE && is_read_only)
        *error = read_only_cause;
    if (!ok && db_connections_need_salvage())
        error_set(error, STATUS_FAILED, "%s; it is being salvaged, so ask again", error->message);
    /* A damaged file is reported by its salvage. */
    if ((!ok || writes) && !is_damaged)
        note_trouble(ok ? NULL : error);
    pthread_rwlock_unlock(&connections_lock);
    *used_bytes = ok ? bytes : 0;
    return ok;
}

void db_connections_read_stats(Pretune__DatabaseStats *stats)
{
    pthread_mutex_lock(&status_lock);
    stats->trouble = must_strdup(trouble.message);
    stats->set_aside = must_strdup(aside_path);
    pthread_mutex_unlock(&status_lock);
}
