#include "daemon/worker/search/build.h"

#include <unistd.h>
#include <utlist.h>

#include "daemon/worker/search/gpu_lock.h"
#include "daemon/worker/search/progress.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define MAX_THREADS 16
#define NICENESS 5 /* whichever worker has the GPU must not wait for a core */

struct build {
    struct trial *trial; /* for the main thread only */
    pretune_gpu *gpu;
    const struct backend *backend;
    const struct graph *graph;
    struct choice choice;
    ProtobufCBinaryData kernels;
    enum {
        BUILD_QUEUED,
        BUILD_RUNNING,
        BUILD_DONE
    } state;
    pretune_op *op;
    double building_us;
    struct error error;
    struct build *prev, *next;
};

struct build_pool {
    pthread_mutex_t lock; /* guards `builds`, the state of each, and `stopping` */
    pthread_cond_t changed;
    struct build *builds;
    bool stopping;
    size_t thread_count;
    pthread_t threads[MAX_THREADS];
};

static struct build *first_in(const struct build_pool *pool, unsigned state)
{
    struct build *build = pool->builds;

    while (build && build->state != state)
        build = build->next;
    return build;
}

static void *compile(void *shared)
{
    struct build_pool *pool = shared;

    (void)!nice(NICENESS);
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        struct build *build = first_in(pool, BUILD_QUEUED);
        if (!build) {
            pthread_cond_wait(&pool->changed, &pool->lock);
            continue;
        }
        build->state = BUILD_RUNNING;
        pthread_mutex_unlock(&pool->lock);
        double started_us = clock_thread_us();
        build->op = op_prepare_cached(build->gpu, build->backend, build->graph, &build->choice,
                                      build->kernels, &build->error);
        build->building_us = clock_thread_us() - started_us;
        pthread_mutex_lock(&pool->lock);
        build->state = BUILD_DONE;
        pthread_cond_broadcast(&pool->changed);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* Creates the pool if need be, and adds a thread if there will be more builds than threads. Returns
 * NULL if the pool has no thread, and the caller then has to build on its own. */
static struct build_pool *grow_pool(struct search *search)
{
    struct build_pool *pool = search->pool;

    if (!pool) {
        pool = search->pool = NEW(struct build_pool);
        pthread_mutex_init(&pool->lock, NULL);
        pthread_cond_init(&pool->changed, NULL);
    }
    if (pool->thread_count <= search->builds_started && pool->thread_count < MAX_THREADS &&
        pool->thread_count < search->job->threads &&
        pthread_create(&pool->threads[pool->thread_count], NULL, compile, pool) == 0)
        pool->thread_count++;
    return pool->thread_count > 0 ? pool : NULL;
}

void build_start(struct search *search, struct trial *trial)
{
    bool uses_pool =
        trial_is_compiled(trial) && !trial->op && !trial->build && !search->job->careful;
    struct build_pool *pool = uses_pool ? grow_pool(search) : NULL;

    if (!pool)
        return;
    trial->build = NEW(struct build);
    *trial->build = (struct build){
        trial,         search->worker->gpu,      trial->lister->backend, search->building,
        trial->choice, .kernels = trial->kernels};
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->builds, trial->build);
    search->builds_started++;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

/* Returns `awaited` if it is done or, if that is NULL, any build that is done. An awaited build
 * that is still queued moves to the front. */
static struct build *find_done(struct build_pool *pool, struct build *awaited, bool wait)
{
    struct build *done;

    pthread_mutex_lock(&pool->lock);
    if (awaited && awaited->state == BUILD_QUEUED) {
        DL_DELETE(pool->builds, awaited);
        DL_PREPEND(pool->builds, awaited);
    }
    for (;;) {
        done = !awaited                       ? first_in(pool, BUILD_DONE)
               : awaited->state == BUILD_DONE ? awaited
                                              : NULL;
        if (done || !wait)
            break;
        pthread_cond_wait(&pool->changed, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return done;
}

static void prepare_to_wait(struct search *search)
{
    gpu_lock_give_back(search);
    phases_enter(PHASE_BUILDING);
    progress_step(search, NULL, 2 * (uint64_t)WORKER_SLOW_STEP_MS);
}

static struct build *await_done(struct search *search, struct build *awaited)
{
    struct build *done = find_done(search->pool, awaited, false);

    if (done)
        return done;
    prepare_to_wait(search);
    return find_done(search->pool, awaited, true);
}

static void remove_build(struct search *search, struct build *build)
{
    pthread_mutex_lock(&search->pool->lock);
    DL_DELETE(search->pool->builds, build);
    pthread_mutex_unlock(&search->pool->lock);
    search->builds_started--;
    build->trial->build = NULL;
    free(build);
}

static void build_here(struct search *search, struct trial *trial, struct error *error)
{
    if (search->shortage.status != STATUS_OK) {
        *error = search->shortage;
        return;
    }
    if (trial_is_compiled(trial))
        gpu_lock_give_back(search);
    progress_slow_step(search, PHASE_BUILDING, search->job->careful ? trial : NULL);
    trial->op = op_prepare_cached(search->worker->gpu, trial->lister->backend, search->building,
                                  &trial->choice, trial->kernels, error);
}

bool build_op(struct search *search, struct trial *trial, struct error *error)
{
    double building_us = 0;

    if (trial->build) {
        struct build *build = await_done(search, trial->build);
        trial->op = build->op;
        building_us = build->building_us;
        *error = build->error;
        remove_build(search, build);
    } else if (!trial->op) {
        double started_us = clock_thread_us();
        build_here(search, trial, error);
        building_us = clock_thread_us() - started_us;
    }
    /* A library's internal error may come from a shortage that is over by now, so a suggestion or a
     * pin gets a second attempt. */
    if (!trial->op && error->status == STATUS_FAILED &&
        (trial->library_rank > 0 || trial->pinned) &&
        !progress_failure_is_temporary(search, trial, error))
        build_here(search, trial, error);
    if (trial->building_us == 0)
        trial->building_us = building_us;
    return trial->op;
}

bool build_trial(struct search *search, struct trial *trial)
{
    struct error error;

    if (!build_op(search, trial, &error)) {
        progress_settle_failure(search, trial, &error);
        return false;
    }
    trial->choice.workspace_bytes = trial->op->workspace_bytes;
    return true;
}

struct trial *build_next(struct search *search, bool wait)
{
    if (search->builds_started == 0)
        return NULL;
    struct build *done = wait ? await_done(search, NULL) : find_done(search->pool, NULL, false);
    return done ? done->trial : NULL;
}

void build_stop(struct search *search)
{
    struct build_pool *pool = search->pool;

    if (!pool)
        return;
    if (search->builds_started > 0)
        prepare_to_wait(search);
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    while (pool->thread_count > 0)
        pthread_join(pool->threads[--pool->thread_count], NULL);
    for (struct build *build = pool->builds, *next; build; build = next) {
        next = build->next;
        build->trial->build = NULL;
        pretune_op_destroy(build->op);
        free(build);
    }
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
    search->pool = NULL;
    search->builds_started = 0;
}
