/* The exhaustive search. Two best-first walks over the knobs run side by side: one over kernels
 * that exist, which is bound by the GPU, and one over kernels to compile, bound by the cores. */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/worker/search/frontier.h"
#include "daemon/worker/search/search.h"
#include "proto/wire/stream.h"

#define GPU_BUDGET_MS 900
#define GPU_OVERTIME_MS 400    /* to look around a leader that came late */
#define COMPILE_BUDGET_MS 2000 /* of all the cores; jobs that share them get longer */

/* Part of each compile holds a lock of the whole process, so more would only queue. In a crew they
 * have to last through the waits for a turn. */
#define MAX_COMPILING 4
#define MAX_COMPILING_IN_CREW 8

#define MAX_TRIALS 20000
#define MAX_FAULTS 8 /* past these, knobs would only find more of the same */

struct walk {
    struct search *search;
    int64_t compile_deadline_ms;
    double gpu_ms;
    const struct trial *centre; /* the last of those that need no compiling */
    struct trials batch;        /* its neighbours */
    size_t next;
};

static void try_built(struct search *search, struct trial *trial)
{
    if (trial->library_rank > 0)
        suggestions_try_one(search, trial);
    else if (build_trial(search, trial))
        scout_trial(search, trial);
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
    measure_confirm(search);
    phase_enter(PHASE_HEURISTICS);
    struct trial *centre = search->trials.count < MAX_TRIALS
                               ? centres_next(&search->trials, search->job->constraints, compiled)
                               : NULL;

    *found = centre;
    if (!centre)
        return (struct trials){0};
    centre->expanded = true;
    double time_us = centre->outcome == OUTCOME_RANKED ? centre->time_us : centre->scouted_us;
    struct trials neighbours = neighbours_of(search, centre);
    for (size_t i = 0; compiled && i < neighbours.count; i++) {
        struct trial *trial = neighbours.items[i];
        trial->centre_us = trial->centre_us > 0 ? fmin(trial->centre_us, time_us) : time_us;
    }
    return neighbours;
}

/* False if there is nothing more to compile for now. */
static bool start_compile(struct walk *walk)
{
    struct search *search = walk->search;
    struct trial *trial;
    const struct trial *found;

    if (clock_ms() > walk->compile_deadline_ms)
        return false;
    do {
        free(expand_next(search, true, &found).items);
        trial = centres_next_to_compile(&search->trials, search->job->constraints);
    } while (found && !trial);
    if (!trial)
        return false;
    build_start(search, trial);
    if (!trial->build)
        try_built(search, trial);
    return true;
}

/* Whether the leader has neighbours left to try. Any other centre's are given up for them. */
static bool follow_leader(struct walk *walk)
{
    const struct trials *trials = &walk->search->trials;
    const Pretune__Constraints *constraints = walk->search->job->constraints;
    const struct trial *leader = select_fastest(trials, constraints);

    if (leader == walk->centre)
        return walk->next < walk->batch.count;
    walk->next = walk->batch.count;
    return leader && leader == centres_next(trials, constraints, false);
}

/* False once that walk is over. */
static bool step_precompiled(struct walk *walk)
{
    double before_ms = phases_gpu_ms();

    if (walk->gpu_ms > GPU_BUDGET_MS + GPU_OVERTIME_MS ||
        (walk->gpu_ms > GPU_BUDGET_MS && !follow_leader(walk)))
        return false;
    if (walk->next == walk->batch.count) {
        free(walk->batch.items);
        walk->batch = expand_next(walk->search, false, &walk->centre);
        walk->next = 0;
    } else if (walk->batch.items[walk->next++]->outcome == OUTCOME_DEFERRED) {
        try_built(walk->search, walk->batch.items[walk->next - 1]);
    }
    walk->gpu_ms += phases_gpu_ms() - before_ms;
    return walk->centre;
}

static void walk_knobs(struct search *search)
{
    int64_t budget_ms = COMPILE_BUDGET_MS * (int64_t)MAX(search->job->crew, 1);
    struct walk walk = {search,
                        .compile_deadline_ms = clock_ms() + budget_ms - (int64_t)phases_busy_ms()};
    size_t most = search->job->crew > 1 ? MAX_COMPILING_IN_CREW : MAX_COMPILING;
    bool walking = true;

    for (bool has_news = true;;) {
        while (has_news && build_count_started(search) < most && start_compile(&walk))
            continue;
        has_news = collect(search, !walking);
        if (!has_news && !walking)
            break;
        if (!has_news)
            walking = step_precompiled(&walk);
    }
    free(walk.batch.items);
    search->searched_knobs = true;
}

static struct trials adopt_hints(struct search *search)
{
    struct trials hints = {0};
    struct error ignored;

    for (size_t i = 0; i < search->job->n_hints; i++) {
        struct listing *listing = listings_find(search, search->job->hints[i]->family);
        struct choice choice;
        if (!listing || !listing->family->configure ||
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

void walk_exhaustively(struct search *search)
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
        walk_knobs(search);
    while (collect(search, true))
        continue;
    /* Whatever failed its last check may have been the request's only answer. */
    suggestions_try(search, EFFORT_EXHAUSTIVE);
}
