#include "daemon/db/db_tasks.h"

#include <pthread.h>
#include <utlist.h>
#include <uv.h>

#include "daemon/db/file/db_connections.h"
#include "daemon/db/peers/notices.h"
#include "daemon/db/peers/peers.h"
#include "proto/base/memory.h"

#define WATCH_INTERVAL_MS 500

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct runner {
    pthread_t thread;
    pthread_cond_t has_work;
    struct db_task *queue;
} runners[ROLE_COUNT];
static struct db_task *finished;
static bool is_closing;

/* Only the loop uses these. */
static uv_async_t finishing;
static uv_timer_t watch_timer;
static struct db_watcher watcher;
static size_t unfinished;
static uint64_t writes_submitted, writes_done;
static size_t long_writes;
static struct db_task *held_scans;

static bool transact(enum role role, struct db_task *task, struct error *error)
{
    task->work(task,
               db_connections_begin(role, role == ROLE_WRITER && !task->only_reads, task->durable));
    return db_connections_end(role, &task->used_bytes, error);
}

static void run(enum role role, struct db_task *task)
{
    struct error error;

    task->follows_change = role == ROLE_WRITER && db_connections_mend();
    if (!task->work || transact(role, task, &error))
        return;
    if (task->may_repeat && db_connections_needs_mending() && db_connections_mend()) {
        task->follows_change = true;
        if (transact(role, task, &error))
            return;
    }
    *(task->failure = NEW(struct error)) = error;
}

/* NULL once the store closes. */
static struct db_task *await_task(struct runner *runner)
{
    pthread_mutex_lock(&lock);
    while (!runner->queue && !is_closing)
        pthread_cond_wait(&runner->has_work, &lock);
    struct db_task *task = runner->queue;
    if (task)
        DL_DELETE(runner->queue, task);
    pthread_mutex_unlock(&lock);
    return task;
}

static void *run_all(void *argument)
{
    struct runner *runner = argument;

    for (struct db_task *task; (task = await_task(runner));) {
        run((enum role)(runner - runners), task);
        pthread_mutex_lock(&lock);
        DL_APPEND(finished, task);
        pthread_mutex_unlock(&lock);
        uv_async_send(&finishing);
    }
    return NULL;
}

static void hand_over(enum role role, struct db_task *task)
{
    task->writes = role == ROLE_WRITER;
    task->used_bytes = 0;
    task->failure = NULL;
    unfinished++;
    pthread_mutex_lock(&lock);
    DL_APPEND(runners[role].queue, task);
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&runners[role].has_work);
}

static void release_scans(void)
{
    while (held_scans && (long_writes > 0 || peers_delay(PEERS_WRITE_LOCK) ||
                          held_scans->writes_before <= writes_done)) {
        struct db_task *task = held_scans;
        DL_DELETE(held_scans, task);
        hand_over(ROLE_SCANNER, task);
    }
}

static void do_nothing(struct db_task *task, struct db *db)
{
    (void)task;
    (void)db;
}

static void end_idle_write(struct db_task *task, const struct error *error)
{
    (void)error;
    task->done = NULL;
}

/* The writer mends a damaged file before any task, and settles a dead daemon's notices in any. */
static void wake_writer(void)
{
    static struct db_task idle_write;

    if (idle_write.done)
        return;
    idle_write = (struct db_task){do_nothing, end_idle_write, .durable = false};
    db_tasks_submit(&idle_write);
}

static void watch_peers(uv_timer_t *timer)
{
    (void)timer;
    if (notices_are_unsettled())
        wake_writer();
    notices_follow();
    release_scans();
}

static void finish(struct db_task *task)
{
    struct error *failure = task->failure;

    unfinished--;
    writes_done += task->writes;
    long_writes -= task->is_long;
    release_scans();
    if (failure && db_connections_needs_mending())
        wake_writer();
    if (task->follows_change)
        watcher.on_replaced();
    if (task->used_bytes > 0)
        watcher.on_written(task->used_bytes);
    task->done(task, failure);
    free(failure);
}

static void finish_all(uv_async_t *handle)
{
    (void)handle;
    pthread_mutex_lock(&lock);
    struct db_task *task = finished;
    finished = NULL;
    pthread_mutex_unlock(&lock);
    for (struct db_task *next; task; task = next) {
        next = task->next;
        finish(task);
    }
}

void db_tasks_submit(struct db_task *task)
{
    writes_submitted++;
    long_writes += task->is_long;
    hand_over(ROLE_WRITER, task);
    release_scans();
}

void db_tasks_look_up(struct db_task *task)
{
    hand_over(ROLE_LOOKER, task);
}

void db_tasks_scan(struct db_task *task)
{
    task->writes_before = writes_submitted;
    DL_APPEND(held_scans, task);
    release_scans();
}

bool db_tasks_open(const char *path, bool is_ours, struct db_watcher given, struct error *error)
{
    if (!db_connections_open(path, is_ours, error))
        return false;
    watcher = given;
    uv_async_init(uv_default_loop(), &finishing, finish_all);
    uv_timer_init(uv_default_loop(), &watch_timer);
    uv_timer_start(&watch_timer, watch_peers, WATCH_INTERVAL_MS, WATCH_INTERVAL_MS);
    for (struct runner *runner = runners; runner < runners + ROLE_COUNT; runner++) {
        pthread_cond_init(&runner->has_work, NULL);
        int code = pthread_create(&runner->thread, NULL, run_all, runner);
        if (code != 0)
            return fail(error, STATUS_FAILED, "cannot start a thread: %s", strerror(code));
    }
    return true;
}

void db_tasks_drain(void)
{
    while (unfinished > 0)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}

void db_tasks_close(void)
{
    uv_timer_stop(&watch_timer);
    db_tasks_drain();
    pthread_mutex_lock(&lock);
    is_closing = true;
    pthread_mutex_unlock(&lock);
    for (struct runner *runner = runners; runner < runners + ROLE_COUNT; runner++) {
        pthread_cond_signal(&runner->has_work);
        pthread_join(runner->thread, NULL);
    }
    db_connections_close();
}
