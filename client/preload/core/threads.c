#include "client/preload/core/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#define MAX_TASKS 128

/* Part of each compile holds a lock of the whole process, so more threads would slow the program's
 * own compiles. */
#define MAX_THREADS 3

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

/* These are all under the lock. */
static struct threads_task *queued, *running;
static int threads;
static int inside;     /* tasks that are inside cuDNN */
static int blockers;   /* threads that wait for no task to be inside */
static unsigned epoch; /* grows when a thread exits; tasks of an earlier epoch are dropped */

/* glibc has this for the destructors of C++'s thread_local objects. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *library);

static int count_cores(void)
{
    cpu_set_t cores;

    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

bool threads_have_core(void)
{
    return count_cores() > 1;
}

bool threads_enter(const struct threads_task *task)
{
    pthread_mutex_lock(&lock);
    while (blockers > 0)
        pthread_cond_wait(&changed, &lock);
    bool enters = task->epoch == epoch;
    inside += enters;
    pthread_mutex_unlock(&lock);
    return enters;
}

void threads_leave(void)
{
    pthread_mutex_lock(&lock);
    inside--;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

/* Returns with the lock held, and with no task inside cuDNN. */
static void block_tasks(void)
{
    pthread_mutex_lock(&lock);
    blockers++;
    while (inside > 0)
        pthread_cond_wait(&changed, &lock);
    blockers--;
}

static void unblock_tasks(void)
{
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static void start_child(void)
{
    queued = running = NULL;
    threads = blockers = 0;
    pthread_cond_init(&changed, NULL);
    pthread_mutex_unlock(&lock);
}

static void stop_tasks(void *unused)
{
    (void)unused;
    block_tasks();
    epoch++;
    unblock_tasks();
}

static void stop_at_exit(void)
{
    stop_tasks(NULL);
}

/* Most programs exit on their first thread, which need not be one that calls cuDNN. */
__attribute__((constructor)) static void stop_when_first_thread_exits(void)
{
    __cxa_thread_atexit_impl(stop_tasks, NULL, &epoch);
}

static void watch_process(void)
{
    pthread_atfork(block_tasks, unblock_tasks, start_child);
    (void)!atexit(stop_at_exit);
}

/* Arranges for the tasks to stop before cuDNN's static objects are destroyed. exit() runs its own
 * thread's destructors before any of theirs, and atexit() is next best if another thread calls
 * it. */
static bool stop_before_cudnn_does(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local bool thread_knows;

    pthread_once(&once, watch_process);
    thread_knows = thread_knows || __cxa_thread_atexit_impl(stop_tasks, NULL, &epoch) == 0;
    return thread_knows;
}

static void *run_tasks(void *unused)
{
    pthread_mutex_lock(&lock);
    for (struct threads_task *task; (task = queued);) {
        queued = task->next;
        LL_PREPEND(running, task);
        bool is_current = task->epoch == epoch;
        pthread_mutex_unlock(&lock);
        if (is_current)
            task->run(task);
        pthread_mutex_lock(&lock);
        LL_DELETE(running, task);
        task->free(task);
        pthread_cond_broadcast(&changed);
    }
    threads--;
    pthread_mutex_unlock(&lock);
    return unused;
}

/* The thread blocks all signals, which are for the program's own threads. */
static bool start_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);
    bool started = pthread_attr_setsigmask_np(&attributes, &all) == 0 &&
                   pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED) == 0 &&
                   pthread_create(&thread, &attributes, run_tasks, NULL) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

static struct threads_task *find(struct threads_task *task, const char *problem, int ordinal)
{
    while (task && (task->ordinal != ordinal || strcmp(task->problem, problem) != 0))
        task = task->next;
    return task;
}

void threads_submit(struct threads_task *task)
{
    int most_threads = MIN(MAX(count_cores() - 1, 1), MAX_THREADS);
    bool is_safe = stop_before_cudnn_does();
    const struct threads_task *each;
    size_t count;

    pthread_mutex_lock(&lock);
    LL_COUNT(queued, each, count);
    bool is_new =
        !find(queued, task->problem, task->ordinal) && !find(running, task->problem, task->ordinal);
    bool has_room = is_safe && is_new && count < MAX_TASKS;
    threads += has_room && threads < most_threads && start_thread();
    task->epoch = epoch;
    if (has_room && threads > 0)
        LL_PREPEND(queued, task);
    else
        task->free(task);
    pthread_mutex_unlock(&lock);
}

void threads_drop_or_await(const char *problem, int ordinal)
{
    pthread_mutex_lock(&lock);
    struct threads_task *task = find(queued, problem, ordinal);
    if (task) {
        LL_DELETE(queued, task);
        task->free(task);
    }
    while (find(running, problem, ordinal))
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

bool threads_are_busy(void)
{
    pthread_mutex_lock(&lock);
    bool is_busy = threads > 0;
    pthread_mutex_unlock(&lock);
    return is_busy;
}
