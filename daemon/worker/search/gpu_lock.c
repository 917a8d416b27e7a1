#include "daemon/worker/search/gpu_lock.h"

#include <math.h>

#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/base/occupancy.h"
#include "daemon/worker/search/progress.h"
#include "proto/base/clock.h"

/* A short hold keeps a blocked client's wait short, but passing the lock on costs about 1 ms. */
#define LONG_HOLD_US 60000

/* A run may exceed the daemon's hang timeout by this multiple of the leader's time. Without a
 * leader, the allowance is the time that the slowest kernels would need for the problem. */
#define LEADER_MULTIPLE 50
#define SLOWEST_TERMS_PER_MS 2e7

void gpu_lock_take(struct search *search)
{
    if (search->has_lock)
        return;
    enum phase left = phases_enter(PHASE_WAITING);
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    occupancy_refresh();
    Pretune__LockGranted granted = daemon_link_await_lock();
    search->noise.others = granted.others;
    search->gpu_is_shared = granted.shared;
    search->has_lock = true;
    search->locked_at_us = clock_us();
    phases_enter(left);
}

void gpu_lock_take_for_check(struct search *search)
{
    gpu_lock_take(search);
    progress_slow_step(search, PHASE_VERIFYING, NULL);
}

bool gpu_lock_take_for_run(struct search *search, const struct trial *trial, const pretune_op *op,
                           enum phase phase, struct error *error)
{
    const struct trial *best = search_leader_for(search, trial);
    double allowance_ms = best ? LEADER_MULTIPLE * best->time_us / 1e3
                               : graph_product_count(&search->problem.graph) / SLOWEST_TERMS_PER_MS;

    gpu_lock_take(search);
    phases_enter(phase);
    progress_step(search, trial, (uint64_t)fmin(allowance_ms + 4 * trial->time_us / 1e3, 1e9));
    return test_buffers_reserve_workspace(&search->buffers, op->workspace_bytes, error);
}

void gpu_lock_give_back(struct search *search)
{
    if (!search->has_lock)
        return;
    search->has_lock = false;
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    test_buffers_shrink(&search->buffers);
    daemon_link_release_lock();
}

void gpu_lock_yield(struct search *search)
{
    if (clock_us() - search->locked_at_us > LONG_HOLD_US)
        gpu_lock_give_back(search);
}
