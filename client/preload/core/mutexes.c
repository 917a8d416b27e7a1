#include "client/preload/core/mutexes.h"

#include <pthread.h>

static pthread_mutex_t mutexes[] = {[0 ... MUTEX_COUNT - 1] = PTHREAD_MUTEX_INITIALIZER};

static void lock_all(void)
{
    for (int i = 0; i < MUTEX_COUNT; i++)
        pthread_mutex_lock(&mutexes[i]);
}

static void unlock_all(void)
{
    for (int i = 0; i < MUTEX_COUNT; i++)
        pthread_mutex_unlock(&mutexes[i]);
}

/* A fork runs the handlers that were registered last first. threads.c registers later, so it stops
 * its tasks before these mutexes are taken. */
static void watch_forks(void)
{
    pthread_atfork(lock_all, unlock_all, unlock_all);
}

void mutexes_lock(enum mutex mutex)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&mutexes[mutex]);
}

void mutexes_unlock(enum mutex mutex)
{
    pthread_mutex_unlock(&mutexes[mutex]);
}
