/* Asking the daemon for the GPU, and giving it back. */
#include "daemon/worker/base/daemon_link.h"
#include "daemon/worker/base/occupancy.h"
#include "daemon/worker/search/search.h"
#include "proto/wire/stream.h"
#include "proto/wire/worker_link.h"

/* A short turn keeps a blocked client's wait short, and each change of turn costs about 1 ms. */
#define LONG_TURN_US 60000

static Pretune__Turn await_turn(struct search *search)
{
    enum phase left = phase_enter(PHASE_WAITING);

    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    occupancy_refresh();
    Pretune__Turn turn = report_await_turn();
    search->noise.others = turn.others;
    search->has_turn = true;
    search->turn_started_us = clock_us();
    phase_enter(left);
    return turn;
}

bool turn_take_first(struct search *search, struct error *error)
{
    const Pretune__Job *job = search->job;
    struct rig_options options = {.budget_bytes = job->memory_budget_bytes,
                                  .rotating = job->rotating,
                                  .moving = job->effort == EFFORT_EXHAUSTIVE,
                                  .scaled = search->problem.type->class == CLASS_MATMUL,
                                  .shared = await_turn(search).shared};

    phase_enter(PHASE_VERIFYING);
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    return rig_open(&search->rig, &search->worker->bench, &search->problem.graph, options, error) &&
           verifier_open(&search->verifier, &search->rig, error);
}

void turn_take(struct search *search)
{
    if (!search->has_turn)
        await_turn(search);
}

void turn_end(struct search *search)
{
    if (!search->has_turn)
        return;
    search->has_turn = false;
    progress_step(search, NULL, WORKER_SLOW_STEP_MS);
    rig_shrink(&search->rig);
    report_turn_end();
}

void turn_share(struct search *search)
{
    if (clock_us() - search->turn_started_us > LONG_TURN_US)
        turn_end(search);
}
