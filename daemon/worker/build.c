/* Building candidates. Nearly all of a search's time is cuDNN compiling, which threads speed up. */
#include <sched.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "daemon/worker/search.h"
#include "daemon/worker_link.h"
#include "proto/memory.h"

#define MAX_THREADS 16

struct batch {
    struct search *search;
    const struct trials *trials;
    struct error *errors;
    atomic_size_t next;
};

static void build_one(struct batch *batch, size_t index)
{
    struct trial *trial = batch->trials->items[index];

    if (!trial->op)
        trial->op =
            op_prepare(batch->search->worker->gpu, trial->family->backend, batch->search->building,
                       &trial->choice, NULL, &batch->errors[index]);
}

static void *build_remaining(void *shared)
{
    struct batch *batch = shared;

    for (size_t i; (i = atomic_fetch_add(&batch->next, 1)) < batch->trials->count;)
        build_one(batch, i);
    return NULL;
}

static void build_in_parallel(struct batch *batch)
{
    pthread_t threads[MAX_THREADS];
    size_t compiling = 0;
    size_t started = 0;
    cpu_set_t cpus;

    for (size_t i = 0; i < batch->trials->count; i++)
        compiling += (batch->trials->items[i]->choice.notes & NOTE_RUNTIME_COMPILED) != 0;
    size_t cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : MAX_THREADS;
    size_t wanted = MIN(compiling, MIN(cores, MAX_THREADS));

    progress_step(batch->search, NULL, WORKER_SLOW_STEP_MS * (1 + compiling / (4 * cores)));
    while (started + 1 < wanted &&
           pthread_create(&threads[started], NULL, build_remaining, batch) == 0)
        started++;
    build_remaining(batch);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static void build_serially(struct batch *batch)
{
    for (size_t i = 0; i < batch->trials->count; i++) {
        progress_step(batch->search, batch->trials->items[i], WORKER_SLOW_STEP_MS);
        build_one(batch, i);
    }
    progress_step(batch->search, NULL, 0);
}

/* The caller frees the errors, of which each trial has one. */
static struct error *build(struct search *search, const struct trials *trials)
{
    struct batch batch = {search, trials, NEW_ARRAY(struct error, trials->count), 0};

    if (search->job->build_serially)
        build_serially(&batch);
    else
        build_in_parallel(&batch);
    return batch.errors;
}

void build_ops(struct search *search, const struct trials *trials)
{
    free(build(search, trials));
}

void build_trials(struct search *search, const struct trials *trials)
{
    struct error *errors = build(search, trials);

    for (size_t i = 0; i < trials->count; i++) {
        struct trial *trial = trials->items[i];
        if (trial->op)
            trial->choice.workspace_bytes = trial->op->workspace_bytes;
        else
            progress_refused(search, trial, &errors[i]);
    }
    free(errors);
}
