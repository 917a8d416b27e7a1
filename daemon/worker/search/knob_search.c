#include "daemon/worker/search/knob_search.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/worker/search/build.h"
#include "daemon/worker/search/frontier.h"
#include "daemon/worker/search/gpu_lock.h"
#include "daemon/worker/search/listings.h"
#include "daemon/worker/search/prescreen.h"
#include "daemon/worker/search/progress.h"
#include "daemon/worker/search/suggestions.h"
#include "daemon/worker/search/verify_trial.h"
#include "proto/base/clock.h"
#include "proto/wire/message.h"

#define GPU_BUDGET_MS 900
#define GPU_OVERTIME_MS 400    /* extra time to expand a leader that was found late */
#define COMPILE_BUDGET_MS 2000 /* for a job that has all cores; jobs that share them get longer */

/* Part of each compile holds a process-wide lock, so more compiles at once would only queue. Beside
 * other workers there must be enough of them to last through the waits for the GPU lock. */
#define MAX_COMPILING 4
#define MAX_COMPILING_BESIDE_OTHERS 8

#define MAX_TRIALS 20000
#define MAX_FAULTS 8 /* after this many in a job, more guesses would only fault too */

#define MAX_VALUES 1024
#define FEW_VALUES 16    /* a count knob with at most this many values has all of them tried */
#define PARTNER_VALUES 8 /* the most values of a knob that vary_partner() changes */
#define MAX_PER_KNOB 200

struct knob_search {
    struct search *search;
    int64_t compile_deadline_ms;
    double gpu_ms;
    const struct trial *parent; /* the precompiled trial that was expanded last */
    struct trials batch;        /* its neighbours */
    size_t next;                /* the index in `batch` of the next one to try */
};

struct values {
    size_t count;
    int64_t items[MAX_VALUES];
};

struct neighbourhood {
    struct search *search;
    struct listing *listing;
    const struct trial *parent;
    Pretune__Engine *engine;
    struct trials found;
};

static size_t count_values(const Pretune__KnobInfo *knob)
{
    return knob->n_values ? knob->n_values
                          : (size_t)((knob->maximum - knob->minimum) / knob->stride + 1);
}

static int64_t value_at(const Pretune__KnobInfo *knob, size_t index)
{
    return knob->n_values ? knob->values[index] : knob->minimum + (int64_t)index * knob->stride;
}

/* Lists the values to try for a knob. A count with many values gets those near its present one and,
 * unless each costs a compile, the common ones. */
static void list_values(const Pretune__KnobInfo *knob, const struct trial *parent,
                        struct values *values)
{
    static const int64_t common_values[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128};
    int64_t now = choice_knob(&parent->choice, knob->name, knob->minimum);
    int64_t near[] = {2 * now, now / 2, now + MAX(now / 3, 1), now - MAX(now / 4, 1)};
    bool is_count = knob->type == KNOB_COUNT;

    values->count = 0;
    if (!is_count || count_values(knob) <= FEW_VALUES) {
        for (size_t i = 0; i < MIN(count_values(knob), MAX_VALUES); i++)
            if (!is_count || value_at(knob, i) != now)
                values->items[values->count++] = value_at(knob, i);
        return;
    }
    size_t count = COUNT_OF(near) + (trial_is_compiled(parent) ? 0 : COUNT_OF(common_values));
    for (size_t i = 0; i < count; i++) {
        int64_t value = i < COUNT_OF(near) ? near[i] : common_values[i - COUNT_OF(near)];
        if (value != now && value >= knob->minimum && value <= knob->maximum)
            values->items[values->count++] = value;
    }
}

/* Proposes the choice with one knob changed. Returns true if the library accepts it. */
static bool propose(struct neighbourhood *around, struct choice choice, const char *name,
                    int64_t value)
{
    struct error ignored;
    struct trial *trial = choice_set_knob(&choice, name, value)
                              ? listings_propose(around->search, around->listing, choice, &ignored)
                              : NULL;

    if (trial && trial->outcome == OUTCOME_DEFERRED && trial->library_rank == 0)
        trials_add(&around->found, trial);
    return trial;
}

/* Changes a second knob to make a refused value fit. Knobs depend on each other: a tile may exist
 * at one depth only, and a split needs a reduction. */
static void vary_partner(struct neighbourhood *around, const Pretune__KnobInfo *changed,
                         int64_t value)
{
    struct choice choice = around->parent->choice;

    choice_set_knob(&choice, changed->name, value);
    for (size_t k = 0; k < around->engine->n_knobs; k++) {
        const Pretune__KnobInfo *partner = around->engine->knobs[k];
        bool fits = false;
        if (partner == changed || partner->type != KNOB_CHOICE ||
            count_values(partner) > PARTNER_VALUES)
            continue;
        for (size_t i = 0; i < count_values(partner); i++)
            fits |= propose(around, choice, partner->name, value_at(partner, i));
        if (fits)
            return;
    }
}

static void vary(struct neighbourhood *around, const Pretune__KnobInfo *knob)
{
    size_t most = around->found.count + MAX_PER_KNOB;
    struct values values;

    list_values(knob, around->parent, &values);
    for (size_t i = 0; i < values.count && around->found.count < most; i++)
        if (!propose(around, around->parent->choice, knob->name, values.items[i]) &&
            (knob->type != KNOB_COUNT || count_values(knob) > FEW_VALUES))
            vary_partner(around, knob, values.items[i]);
}

/* Returns the untried guesses next to `parent`. The caller frees the subset's items. */
static struct trials neighbours_of(struct search *search, const struct trial *parent)
{
    gpu_lock_give_back(search);
    progress_slow_step(search, PHASE_HEURISTICS, NULL);

    struct neighbourhood around = {search, listings_find(search, trial_family(parent)->name),
                                   parent, .engine = listings_describe_engine(search, parent)};
    for (size_t i = 0; i < around.engine->n_knobs; i++)
        vary(&around, around.engine->knobs[i]);
    message_free(around.engine);
    return around.found;
}

static void try_built(struct search *search, struct trial *trial)
{
    if (trial->library_rank > 0)
        suggestions_try_one(search, trial);
    else if (build_trial(search, trial))
        prescreen_trial(search, trial);
}

/* Tries one trial that has finished compiling. Returns false if there was none. */
static bool collect(struct search *search, bool wait)
{
    struct trial *trial = build_next(search, wait);

    if (trial)
        try_built(search, trial);
    return trial;
}

/* Expands the most promising trial, compiled or precompiled, and returns its neighbours. Sets
 * *found to that trial, or to NULL if none is worth expanding. */
static struct trials expand_next(struct search *search, bool compiled, const struct trial **found)
{
    /* Confirm first, because a wrong kernel is often fast and would draw the search towards similar
     * ones. */
    verify_trial_confirm(search);
    phases_enter(PHASE_HEURISTICS);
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

/* Starts the most promising compile. Returns false if there is nothing more to compile for now. */
static bool start_compile(struct knob_search *state)
{
    struct search *search = state->search;
    struct trial *trial;
    const struct trial *found;

    if (clock_ms() > state->compile_deadline_ms)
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

/* Says whether a leader has neighbours left to try. If the batch belongs to another parent, the
 * rest of it is dropped. */
static bool follow_leader(struct knob_search *state)
{
    const struct search *search = state->search;

    if (state->parent && state->parent == search_leader_for(search, state->parent))
        return state->next < state->batch.count;
    state->next = state->batch.count;
    const struct trial *next = frontier_next(&search->trials, search->job->constraints, false);
    return next && next == search_leader_for(search, next);
}

/* Tries one precompiled neighbour, or expands the next parent. Returns false once the search of
 * precompiled kernels is over. */
static bool step_precompiled(struct knob_search *state)
{
    double before_ms = phases_gpu_ms();

    if (state->gpu_ms > GPU_BUDGET_MS + GPU_OVERTIME_MS ||
        (state->gpu_ms > GPU_BUDGET_MS && !follow_leader(state)))
        return false;
    if (state->next == state->batch.count) {
        free(state->batch.items);
        state->batch = expand_next(state->search, false, &state->parent);
        state->next = 0;
    } else if (state->batch.items[state->next++]->outcome == OUTCOME_DEFERRED) {
        try_built(state->search, state->batch.items[state->next - 1]);
    }
    state->gpu_ms += phases_gpu_ms() - before_ms;
    return state->parent;
}

static void search_knobs(struct search *search)
{
    int64_t budget_ms = COMPILE_BUDGET_MS * (int64_t)MAX(search->job->worker_count, 1);
    struct knob_search state = {search, .compile_deadline_ms =
                                            clock_ms() + budget_ms - (int64_t)phases_busy_ms()};
    size_t most = search->job->worker_count > 1 ? MAX_COMPILING_BESIDE_OTHERS : MAX_COMPILING;
    bool searching = true;

    for (bool collected = true;;) {
        while (collected && search->builds_started < most && start_compile(&state))
            continue;
        collected = collect(search, !searching);
        if (!collected && !searching)
            break;
        if (!collected)
            searching = step_precompiled(&state);
    }
    free(state.batch.items);
    search->searched_knobs = true;
}

/* Returns the untried trials for the job's hints, which are the winners of similar problems. */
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
    phases_enter(PHASE_HEURISTICS);
    struct trials hints = adopt_hints(search);
    start_compiles(search, &hints);
    start_compiles(search, &search->trials);
    /* The likely winners come first. Their times show which others are too slow to be timed with
     * care. */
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
    /* A trial that fails its confirmation may have been the request's only answer, so try the
     * suggestions once more. */
    suggestions_try(search, EFFORT_EXHAUSTIVE);
}
