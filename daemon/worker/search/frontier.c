#include "daemon/worker/search/frontier.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/worker/search/selection.h"
#include "proto/base/memory.h"

/* A trial's score is its time divided by the leader's, and a trial is expanded only up to
 * MAX_SCORE. An engine's first knobs are often arbitrary, so its first parent may score up to
 * MAX_FIRST_SCORE. Compiling is costly, so among compiled engines only the best gets that
 * allowance. */
#define MAX_SCORE 1.35
#define MAX_FIRST_SCORE 2.5
#define PENALTY 0.04
#define COMPILED_PENALTY 0.15
#define MAX_FAULTS 2 /* of one engine, each of which costs seconds */
#define SAME_SPEED 1.01
#define STILL_PROMISING 1.15 /* the most that a parent may take, over its engine's best time */

/* A score under other constraints than the job's is made worse by this factor. */
#define OTHER_CONSTRAINTS_PENALTY 1.06
#define PYTORCH_WORKSPACE MIB

struct engine {
    const struct trial *best;
    int parents;
    int faults;
    int fruitless; /* the expansions since which its best time has not improved */
};

struct summary {
    struct engine *engines;
    size_t engine_count;
    const struct trial *best_compiled;
    struct constraint_set {
        Pretune__Constraints constraints;
        const struct trial *leader_of_extra;
        const struct trial *leader_of_others;
    } constraint_sets[5];
};

/* Returns the trial's time, or its rough time if it lost its prescreening. Returns 0 if it has no
 * time to trust. */
static double time_of(const struct trial *trial)
{
    return trial->outcome == OUTCOME_RANKED     ? trial->time_us
           : trial->distrusted                  ? 0
           : trial->outcome == OUTCOME_REJECTED ? trial->prescreen_us
                                                : 0;
}

static struct engine *find_engine(const struct summary *summary, const struct trial *trial)
{
    for (size_t i = 0; i < summary->engine_count; i++)
        if (trial_same_engine(summary->engines[i].best, trial))
            return &summary->engines[i];
    return NULL;
}

/* Finds the leaders under the job's constraints, and under four stricter sets that programs
 * commonly ask for. */
static void find_constraint_sets(struct summary *summary, const struct trials *all,
                                 const Pretune__Constraints *constraints)
{
    struct constraint_set *constraint_sets = summary->constraint_sets;

    for (size_t i = 0; i < COUNT_OF(summary->constraint_sets); i++)
        constraint_sets[i].constraints = *constraints;
    constraint_sets[1].constraints.libraries = PRETUNE__LIBRARY__CUBLASLT;
    constraint_sets[2].constraints.libraries = PRETUNE__LIBRARY__CUBLASLT;
    constraint_sets[2].constraints.has_workspace_limit = true;
    constraint_sets[2].constraints.workspace_limit_bytes = PYTORCH_WORKSPACE;
    constraint_sets[3].constraints.excluded_notes |= NOTE_NONDETERMINISTIC;
    constraint_sets[4].constraints.excluded_notes |= NOTE_TF32;
    for (size_t i = 0; i < COUNT_OF(summary->constraint_sets); i++) {
        struct constraint_set *set = &constraint_sets[i];
        set->leader_of_extra = selection_leader(all, &set->constraints, true);
        set->leader_of_others = selection_leader(all, &set->constraints, false);
    }
}

/* Groups the timed trials by engine. The caller frees the result's `engines`. */
static struct summary summarize(const struct trials *all, const Pretune__Constraints *constraints)
{
    struct summary summary = {0};

    find_constraint_sets(&summary, all, constraints);
    for (size_t i = 0; i < all->count; i++) {
        const struct trial *trial = all->items[i];
        struct engine *engine = time_of(trial) > 0 ? find_engine(&summary, trial) : NULL;
        if (time_of(trial) > 0 && !engine)
            APPEND(summary.engines, summary.engine_count) = (struct engine){.best = trial};
        else if (engine && time_of(trial) < time_of(engine->best))
            engine->best = trial;
        if (time_of(trial) > 0 && trial_is_compiled(trial) && trial_allowed(trial, constraints) &&
            (!summary.best_compiled || time_of(trial) < time_of(summary.best_compiled)))
            summary.best_compiled = trial;
    }
    for (size_t i = 0; i < all->count; i++) {
        const struct trial *trial = all->items[i];
        struct engine *engine =
            trial->expanded || trial->faulted ? find_engine(&summary, trial) : NULL;
        if (!engine)
            continue;
        engine->faults += trial->faulted;
        engine->parents += trial->expanded;
        engine->fruitless +=
            trial->expanded && trial->engine_best_us < SAME_SPEED * time_of(engine->best);
    }
    return summary;
}

static double score_of(const struct summary *summary, const struct trial *trial)
{
    size_t count = trial_is_compiled(trial) ? 1 : COUNT_OF(summary->constraint_sets);
    double score = INFINITY;

    for (size_t i = 0; i < count; i++) {
        const struct constraint_set *set = &summary->constraint_sets[i];
        const struct trial *leader =
            trial_family(trial)->is_extra ? set->leader_of_extra : set->leader_of_others;
        if (leader && leader->time_us > 0 && trial_allowed(trial, &set->constraints))
            score =
                fmin(score, time_of(trial) / leader->time_us * (i ? OTHER_CONSTRAINTS_PENALTY : 1));
    }
    return score;
}

static bool may_be_far_behind(const struct summary *summary, const struct trial *trial)
{
    return !trial_is_compiled(trial) ||
           (summary->best_compiled && trial_same_engine(summary->best_compiled, trial));
}

struct trial *frontier_next(const struct trials *all, const Pretune__Constraints *constraints,
                            bool compiled)
{
    struct summary summary = summarize(all, constraints);
    struct trial *next = NULL;
    double least = INFINITY;

    for (size_t i = 0; i < all->count; i++) {
        struct trial *trial = all->items[i];
        if (trial->expanded || time_of(trial) == 0 || trial_is_compiled(trial) != compiled)
            continue;
        const struct engine *engine = find_engine(&summary, trial);
        if (!engine || engine->faults >= MAX_FAULTS)
            continue;
        bool is_first = engine->parents == 0 && may_be_far_behind(&summary, trial);
        double score = score_of(&summary, trial) *
                       (1 + engine->fruitless * (compiled ? COMPILED_PENALTY : PENALTY));
        if (score < least && score <= (is_first ? MAX_FIRST_SCORE : MAX_SCORE)) {
            least = score;
            next = trial;
            next->engine_best_us = time_of(engine->best);
        }
    }
    free(summary.engines);
    return next;
}

struct trial *frontier_next_to_compile(const struct trials *all,
                                       const Pretune__Constraints *constraints)
{
    struct summary summary = summarize(all, constraints);
    struct trial *next = NULL;

    for (size_t i = 0; i < all->count; i++) {
        struct trial *trial = all->items[i];
        if (trial->outcome != OUTCOME_DEFERRED || trial->parent_us == 0 || trial->build ||
            (next && trial->parent_us >= next->parent_us))
            continue;
        const struct engine *engine = find_engine(&summary, trial);
        if (engine && trial->parent_us <= STILL_PROMISING * time_of(engine->best) &&
            score_of(&summary, engine->best) <=
                (may_be_far_behind(&summary, trial) ? MAX_FIRST_SCORE : MAX_SCORE))
            next = trial;
    }
    free(summary.engines);
    return next;
}
