#include "daemon/db/peers/peers.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "proto/base/clock.h"
#include "proto/base/paths.h"

#define NUMBERS (UINT64_C(1) << 48) /* of each kind of mark */
#define MAX_DAEMONS 4096
#define POLL_US 1000
#define SHORT_WRITE_MS 100
#define HEARTBEAT_TIMEOUT_MS 5000 /* with a daemon whose heartbeat has stopped */

static struct peers_state unshared;
static struct peers_state *_Atomic state = &unshared;
static _Atomic int file = -1;
static _Atomic uint32_t own_number;

static struct {
    _Atomic bool is_ours;
    _Atomic bool is_delayed;
    uint32_t last_heartbeat;
    int64_t last_heartbeat_ms; /* 0 unless the last attempt to lock failed */
} locks[PEERS_LOCK_COUNT];

/* ---- Marks ---- */

static struct flock range_of(enum peers_mark kind, uint64_t first, uint64_t count, short type)
{
    return (struct flock){.l_type = type,
                          .l_start = (off_t)(kind * NUMBERS + first % NUMBERS),
                          .l_len = (off_t)count};
}

static bool set_lock(int fd, enum peers_mark kind, uint64_t number, short type)
{
    struct flock range = range_of(kind, number, 1, type);

    return fd < 0 || fcntl(fd, F_OFD_SETLK, &range) == 0;
}

static bool is_any_locked(int fd, enum peers_mark kind, uint64_t first, uint64_t count)
{
    struct flock range = range_of(kind, first, count, F_WRLCK);

    return fd >= 0 && count > 0 && fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

void peers_hold(enum peers_mark kind, uint64_t number)
{
    set_lock(file, kind, number, F_RDLCK);
}

bool peers_claim(enum peers_mark kind, uint64_t number)
{
    return set_lock(file, kind, number, F_WRLCK);
}

void peers_release(enum peers_mark kind, uint64_t number)
{
    set_lock(file, kind, number, F_UNLCK);
}

bool peers_have(enum peers_mark kind, uint64_t number)
{
    return is_any_locked(file, kind, number, 1);
}

/* ---- Locks ---- */

static void *run_heartbeat(void *unused)
{
    for (;; sleep(1))
        for (int lock = 0; lock < PEERS_LOCK_COUNT; lock++)
            if (locks[lock].is_ours)
                state->locks[lock].heartbeat++;
    return unused;
}

/* The timeout carries over from the last failed attempt, so that queued writes do not each wait for
 * the whole of it. */
static bool is_holder_running(enum peers_lock lock)
{
    uint32_t heartbeat = state->locks[lock].heartbeat;

    if (heartbeat != locks[lock].last_heartbeat || locks[lock].last_heartbeat_ms == 0)
        locks[lock].last_heartbeat_ms = clock_ms();
    locks[lock].last_heartbeat = heartbeat;
    return clock_ms() - locks[lock].last_heartbeat_ms < HEARTBEAT_TIMEOUT_MS;
}

bool peers_lock(enum peers_lock lock, struct error *error)
{
    int64_t started_ms = clock_ms();
    bool is_ours;

    /* Let a waiting peer go first. A daemon with a long queue would otherwise starve it. */
    if (atomic_exchange(&state->locks[lock].is_awaited, false))
        usleep(2 * POLL_US);
    while (!(is_ours = peers_claim(MARK_LOCK, lock)) && is_holder_running(lock)) {
        state->locks[lock].is_awaited = true;
        locks[lock].is_delayed = clock_ms() - started_ms > SHORT_WRITE_MS;
        usleep(POLL_US);
    }
    locks[lock].is_delayed = false;
    if (!is_ours)
        return fail(error, STATUS_FAILED,
                    "another pretuned was suspended while it had the database to itself");
    state->locks[lock].heartbeat++;
    locks[lock].last_heartbeat_ms = 0;
    locks[lock].is_ours = true;
    return true;
}

void peers_unlock(enum peers_lock lock)
{
    if (atomic_exchange(&locks[lock].is_ours, false))
        peers_release(MARK_LOCK, lock);
}

bool peers_lock_is_delayed(enum peers_lock lock)
{
    return locks[lock].is_delayed;
}

/* ---- Attaching ---- */

/* Identifies the host by the kernel's boot id, because containers on it have different host
 * names. */
static uint64_t number_of_host(void)
{
    char boot_id[64];
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t bytes = fd < 0 ? 0 : read(fd, boot_id, sizeof boot_id);

    if (fd >= 0)
        close(fd);
    return XXH3_64bits(boot_id, (size_t)MAX(bytes, 0)) % NUMBERS;
}

static bool claim_for_host(int fd, const char *db_path, struct error *error)
{
    uint64_t host = number_of_host();

    if (!set_lock(fd, MARK_HOST, host, F_RDLCK))
        return fail(error, STATUS_FAILED, "cannot lock a file beside the database %s: %m", db_path);
    return !(is_any_locked(fd, MARK_HOST, 0, host) ||
             is_any_locked(fd, MARK_HOST, host + 1, NUMBERS - host - 1)) ||
           fail(error, STATUS_DENIED,
                "a pretuned on another host is using the database %s; keep it on a local disk",
                db_path);
}

static bool fail_to_write(const char *path, int cause, struct error *error)
{
    return fail(error, STATUS_FAILED, "cannot write %s: %s", path,
                cause == EACCES || cause == EROFS ? "it is read-only" : strerror(cause));
}

/* The file's blocks are allocated first. On a full disk, a write to a hole in a mapping would kill
 * the daemon. */
static bool map(int fd, const char *path, struct error *error)
{
    pthread_t thread;
    int cause = posix_fallocate(fd, 0, sizeof *state);

    if (cause != 0)
        return fail_to_write(path, cause, error);
    void *mapped = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return fail_to_write(path, errno, error);
    cause = pthread_create(&thread, NULL, run_heartbeat, NULL);
    if (cause != 0) {
        munmap(mapped, sizeof *state);
        return fail(error, STATUS_FAILED, "cannot start a thread: %s", strerror(cause));
    }
    pthread_detach(thread);
    state = mapped;
    file = fd;
    return true;
}

bool peers_attach(const char *db_path, struct error *error)
{
    char path[PATH_MAX];

    if (peers_are_attached())
        return true;
    if (!path_format(path, "%s-peers", db_path))
        return fail(error, STATUS_FAILED, "the path %s is too long", db_path);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return fail_to_write(path, errno, error);
    if (claim_for_host(fd, db_path, error) && map(fd, path, error))
        return true;
    close(fd);
    return false;
}

bool peers_are_attached(void)
{
    return file >= 0;
}

struct peers_state *peers_state(void)
{
    return state;
}

/* ---- Counting daemons ---- */

void peers_join(void)
{
    uint32_t index = 0;

    if (own_number != 0 || !peers_are_attached())
        return;
    while (index < MAX_DAEMONS - 1 && !peers_claim(MARK_DAEMON, index))
        index++;
    state->most_daemons = MAX(state->most_daemons, index + 1);
    while (own_number == 0)
        own_number = ++state->joined;
}

bool peers_exist(void)
{
    return is_any_locked(file, MARK_DAEMON, 0, MAX_DAEMONS);
}

uint32_t peers_own_number(void)
{
    return own_number;
}

uint32_t peers_count_ended(void)
{
    uint32_t count = state->joined;

    for (uint32_t index = 0; index < MIN(state->most_daemons, MAX_DAEMONS); index++)
        count -= peers_have(MARK_DAEMON, index);
    return count;
}
