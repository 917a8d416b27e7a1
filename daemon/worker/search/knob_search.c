/* The exhaustive search. Two best-first walks over the knobs run side by side: one over kernels
 * that exist, which is bound by the GPU, and one over kernels to compile, bound by the cores. */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/worker/search/frontier.h"
#include "daemon/worker/search/search_state.h"
#include "proto/base/clock.h"

#define GPU_BUDGET_MS 900
#define GPU_OVERTIME_MS 400    /* to look around a leader that came late */
#define COMPILE_BUDGET_MS 2000 /* of all the cores; jobs that share them get longer */

/* Part of each compile holds a lock of the whole process, so more would only queue. In a crew they
 * have to last through the waits for a turn. */
#define MAX_COMPILING 4
#define MAX_COMPILING_BESIDE_OTHERS 8

#define MAX_TRIALS 20000
#define MAX_FAULTS 8 /* past these, knobs would only find more of the same */

struct knob_search {
    struct search *search;
    int64_t compile_deadline_ms;
    double gpu_ms;
    const struct trial *parent; /* the last of those that need no compiling */
    struct trials batch;        /* its neighbours */
    size_t next;
};

static void try_built(struct search *search, struct trial *trial)
{
    if (trial->library_rank > 0)
        suggestions_try_one(search, trial);
    else if (build_trial(search, trial))
        prescreen_trial(search, trial);
}

/* False if nothing was there to collect. */
static bool collect(struct search *search, bool wait)
{
    struct trial *trial = build_next(search, wait);

    if (trial)
        try_built(search, trial);
    return trial;
}

static struct trials expand_next(struct search *search, bool compiled, const struct trial **found)
{
    /* A wrong kernel is often fast, and would draw the search to its like. */
    run_trial_confirm(search);
    phase_enter(PHASE_HEURISTICS);
    struct trial *parent = search->trials.count < MAX_TRIALS
                               ? frontier_next(&search->trials, search->job->constraints, compiled)
                               : NULL;

    *found = parent;
    if (!parent)
        return (struct trials){0};
    parent->expanded = true;
    double time_us = parent->outcome == OUTCOME_RANKED ? parent->time_us : parent->prescreen_us;
    struct trials neighbours = neighbours_of(search, parent);
    for (size_t i = 0; compiled && i < neighbours.count; i++) {
        struct trial *trial = neighbours.items[i];
        trial->parent_us = trial->parent_us > 0 ? fmin(trial->parent_us, time_us) : time_us;
    }
    return neighbours;
}

/* False if there is nothing more to compile for now. */
static bool start_compile(struct knob_search *knob_search)
{
    struct search *search = knob_search->search;
    struct trial *trial;
    const struct trial *found;

    if (clock_ms() > knob_search->compile_deadline_ms)
        return false;
    do {
        free(expand_next(search, true, &found).items);
        trial = frontier_next_to_compile(&search->trials, search->job->constraints);
    } while (found && !trial);
    if (!trial)
        return false;
    build_start(search, trial);
    if (!trial->build)
        try_built(search, trial);
    return true;
}

/* Whether the leader has neighbours left to try. Any other centre's are given up for them. */
static bool follow_leader(struct knob_search *knob_search)
{
    const struct trials *trials = &knob_search->search->trials;
    const Pretune__Constraints *constraints = knob_search->search->job->constraints;
    const struct trial *leader = select_fastest(trials, constraints);

    if (leader == knob_search->parent)
        return knob_search->next < knob_search->batch.count;
    knob_search->next = knob_search->batch.count;
    return leader && leader == frontier_next(trials, constraints, false);
}

/* False once that walk is over. */
static bool step_precompiled(struct knob_search *knob_search)
{
    double before_ms = phases_gpu_ms();

    if (knob_search->gpu_ms > GPU_BUDGET_MS + GPU_OVERTIME_MS ||
        (knob_search->gpu_ms > GPU_BUDGET_MS && !follow_leader(knob_search)))
        return false;
    if (knob_search->next == knob_search->batch.count) {
        free(knob_search->batch.items);
        knob_search->batch = expand_next(knob_search->search, false, &knob_search->parent);
        knob_search->next = 0;
    } else if (knob_search->batch.items[knob_search->next++]->outcome == OUTCOME_DEFERRED) {
        try_built(knob_search->search, knob_search->batch.items[knob_search->next - 1]);
    }
    knob_search->gpu_ms += phases_gpu_ms() - before_ms;
    return knob_search->parent;
}

static void search_knobs(struct search *search)
{
    int64_t budget_ms = COMPILE_BUDGET_MS * (int64_t)MAX(search->job->worker_count, 1);
    struct knob_search knob_search = {search, .compile_deadline_ms = clock_ms() + budget_ms -
                                                                     (int64_t)phases_busy_ms()};
    size_t most = search->job->worker_count > 1 ? MAX_COMPILING_BESIDE_OTHERS : MAX_COMPILING;
    bool searching = true;

    for (bool has_news = true;;) {
        while (has_news && build_count_started(search) < most && start_compile(&knob_search))
            continue;
        has_news = collect(search, !searching);
        if (!has_news && !searching)
            break;
        if (!has_news)
            searching = step_precompiled(&knob_search);
    }
    free(knob_search.batch.items);
    search->searched_knobs = true;
}

static struct trials adopt_hints(struct search *search)
{
    struct trials hints = {0};
    struct error ignored;

    for (size_t i = 0; i < search->job->n_hints; i++) {
        struct listing *listing = listings_find(search, search->job->hints[i]->family);
        struct choice choice;
        if (!listing || !listing->lister->configure ||
            !choice_from_message(search->job->hints[i], &choice))
            continue;
        choice.state_bytes = 0;
        struct trial *trial = listings_propose(search, listing, choice, &ignored);
        if (trial && trial->outcome == OUTCOME_DEFERRED)
            trials_add(&hints, trial);
    }
    return hints;
}

static void start_compiles(struct search *search, const struct trials *trials)
{
    for (size_t i = 0; i < trials->count; i++)
        if (trials->items[i]->outcome == OUTCOME_DEFERRED &&
            trials->items[i]->choice.workspace_bytes <= search->job->workspace_cap_bytes)
            build_start(search, trials->items[i]);
}

void knob_search_run(struct search *search)
{
    phase_enter(PHASE_HEURISTICS);
    struct trials hints = adopt_hints(search);
    start_compiles(search, &hints);
    start_compiles(search, &search->trials);
    /* The likely winners come first, and show what is too slow to be timed with care. */
    suggestions_try(search, EFFORT_QUICK);
    for (size_t i = 0; i < hints.count; i++)
        if (hints.items[i]->outcome == OUTCOME_DEFERRED && !hints.items[i]->build)
            try_built(search, hints.items[i]);
    free(hints.items);
    suggestions_try(search, EFFORT_EXHAUSTIVE);
    if (search->job->faults < MAX_FAULTS)
        search_knobs(search);
    while (collect(search, true))
        continue;
    /* Whatever failed its last check may have been the request's only answer. */
    suggestions_try(search, EFFORT_EXHAUSTIVE);
}
