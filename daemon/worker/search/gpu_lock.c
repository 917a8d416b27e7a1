/* Asking the daemon for the GPU, and giving it back. */
#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/base/occupancy.h"
#include "daemon/worker/search/search_state.h"
#include "proto/base/clock.h"
#include "proto/wire/worker_link.h"

/* A short turn keeps a blocked client's wait short, and each change of turn costs about 1 ms. */
#define LONG_HOLD_US 60000

static Pretune__LockGranted await_lock(struct search *search)
{
    enum phase left = phase_enter(PHASE_WAITING);

    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    occupancy_refresh();
    Pretune__LockGranted lock_granted = daemon_link_await_lock();
    search->noise.others = lock_granted.others;
    search->has_lock = true;
    search->locked_at_us = clock_us();
    phase_enter(left);
    return lock_granted;
}

bool gpu_lock_take_first(struct search *search, struct error *error)
{
    const Pretune__Job *job = search->job;
    struct test_buffers_options options = {.budget_bytes = job->memory_budget_bytes,
                                           .rotating = job->rotating,
                                           .moving = job->effort == EFFORT_EXHAUSTIVE,
                                           .scaled = search->problem.type->class == CLASS_MATMUL,
                                           .shared = await_lock(search).shared};

    phase_enter(PHASE_VERIFYING);
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    return test_buffers_open(&search->test_buffers, &search->worker->session,
                             &search->problem.graph, options, error) &&
           verifier_open(&search->verifier, &search->test_buffers, error);
}

void gpu_lock_take(struct search *search)
{
    if (!search->has_lock)
        await_lock(search);
}

void gpu_lock_give_back(struct search *search)
{
    if (!search->has_lock)
        return;
    search->has_lock = false;
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    test_buffers_shrink(&search->test_buffers);
    daemon_link_release_lock();
}

void gpu_lock_yield(struct search *search)
{
    if (clock_us() - search->locked_at_us > LONG_HOLD_US)
        gpu_lock_give_back(search);
}
