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
static struct task_thread {
    pthread_t thread;
    pthread_cond_t has_work;
    struct db_task *queue;
} threads[DB_ROLE_COUNT];
static struct db_task *finished;
static bool is_closing;

/* Only the loop uses these. */
static uv_async_t finished_signal;
static uv_timer_t watch_timer;
static struct db_watcher watcher;
static size_t unfinished;
static uint64_t writes_submitted, writes_done;
static size_t long_writes;
static struct db_task *waiting_scans;

/* A task goes through three steps, which follow in this order:
 *
 *     1. enqueue() gives it to a thread. A scan first waits for the writes before it.
 *     2. run() does its work in a transaction, and once more if the file had to be salvaged.
 *     3. finish() tells the watcher, and calls `done`. */
static void wake_writer(void);

/* ---- 1. Queueing, on the loop ---- */

static void enqueue(enum db_role role, struct db_task *task)
{
    task->writes = role == DB_ROLE_WRITE;
    task->used_bytes = 0;
    task->failure = NULL;
    unfinished++;
    pthread_mutex_lock(&lock);
    DL_APPEND(threads[role].queue, task);
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&threads[role].has_work);
}

static void start_due_scans(void)
{
    while (waiting_scans && (long_writes > 0 || peers_lock_is_delayed(PEERS_WRITE_LOCK) ||
                             waiting_scans->writes_before <= writes_done)) {
        struct db_task *task = waiting_scans;
        DL_DELETE(waiting_scans, task);
        enqueue(DB_ROLE_SCAN, task);
    }
}

void db_tasks_submit(struct db_task *task)
{
    writes_submitted++;
    long_writes += task->is_long;
    enqueue(DB_ROLE_WRITE, task);
    start_due_scans();
}

void db_tasks_look_up(struct db_task *task)
{
    enqueue(DB_ROLE_LOOKUP, task);
}

void db_tasks_scan(struct db_task *task)
{
    task->writes_before = writes_submitted;
    DL_APPEND(waiting_scans, task);
    start_due_scans();
}

/* ---- 2. Running, on the task's thread ---- */

/* Blocks until the thread has a task. Returns NULL once the database is being closed. */
static struct db_task *await_task(struct task_thread *thread)
{
    pthread_mutex_lock(&lock);
    while (!thread->queue && !is_closing)
        pthread_cond_wait(&thread->has_work, &lock);
    struct db_task *task = thread->queue;
    if (task)
        DL_DELETE(thread->queue, task);
    pthread_mutex_unlock(&lock);
    return task;
}

static bool transact(enum db_role role, struct db_task *task, struct error *error)
{
    task->work(task, db_connections_begin(role, role == DB_ROLE_WRITE && !task->only_reads,
                                          task->durable));
    return db_connections_end(role, &task->used_bytes, error);
}

static void run(enum db_role role, struct db_task *task)
{
    struct error error;

    task->follows_change = role == DB_ROLE_WRITE && db_connections_recover();
    if (!task->work || transact(role, task, &error))
        return;
    if (task->may_repeat && db_connections_need_salvage() && db_connections_recover()) {
        task->follows_change = true;
        if (transact(role, task, &error))
            return;
    }
    *(task->failure = NEW(struct error)) = error;
}

static void *run_all(void *argument)
{
    struct task_thread *thread = argument;

    for (struct db_task *task; (task = await_task(thread));) {
        run((enum db_role)(thread - threads), task);
        pthread_mutex_lock(&lock);
        DL_APPEND(finished, task);
        pthread_mutex_unlock(&lock);
        uv_async_send(&finished_signal);
    }
    return NULL;
}

/* ---- 3. Finishing, on the loop ---- */

static void finish(struct db_task *task)
{
    struct error *failure = task->failure;

    unfinished--;
    writes_done += task->writes;
    long_writes -= task->is_long;
    start_due_scans();
    if (failure && db_connections_need_salvage())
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

/* ---- Work that no task asks for ---- */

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

/* Submits an empty write, unless one is queued. Before any write, the writer salvages a damaged
 * file and confirms the notices of a daemon that has died. */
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
    if (notices_are_unconfirmed())
        wake_writer();
    notices_follow();
    start_due_scans();
}

/* ---- Starting and stopping ---- */

bool db_tasks_open(const char *path, bool is_ours, struct db_watcher given, struct error *error)
{
    if (!db_connections_open(path, is_ours, error))
        return false;
    watcher = given;
    uv_async_init(uv_default_loop(), &finished_signal, finish_all);
    uv_timer_init(uv_default_loop(), &watch_timer);
    uv_timer_start(&watch_timer, watch_peers, WATCH_INTERVAL_MS, WATCH_INTERVAL_MS);
    for (struct task_thread *thread = threads; thread < threads + DB_ROLE_COUNT; thread++) {
        pthread_cond_init(&thread->has_work, NULL);
        int code = pthread_create(&thread->thread, NULL, run_all, thread);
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
    for (struct task_thread *thread = threads; thread < threads + DB_ROLE_COUNT; thread++) {
        pthread_cond_signal(&thread->has_work);
        pthread_join(thread->thread, NULL);
    }
    db_connections_close();
}
