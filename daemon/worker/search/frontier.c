#include "daemon/worker/search/frontier.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/worker/search/selection.h"
#include "proto/base/memory.h"

/* Scores are times over the leader's. An engine's first knobs are often arbitrary, so its first
 * centre may be far behind. Compiling is dear, so of those engines only the best gets that. */
#define MAX_SCORE 1.35
#define MAX_FIRST_SCORE 2.5
#define PENALTY 0.04
#define COMPILED_PENALTY 0.15
#define MAX_FAULTS 2 /* of one engine, each of which costs seconds */
#define SAME_SPEED 1.01
#define STILL_PROMISING 1.15 /* of a proposal's centre, against its engine's best */

/* Leading only a request other than the job's counts for a little less. */
#define OTHER_CONSTRAINTS_PENALTY 1.06
#define PYTORCH_WORKSPACE MIB

struct engine {
    const struct trial *best;
    int parents;
    int faults;
    int fruitless; /* the centres that were as fast as its best */
};

struct field {
    struct engine *engines;
    size_t engine_count;
    const struct trial *best_compiled;
    struct constraint_set {
        Pretune__Constraints constraints;
        double best_us;
    } constraint_sets[5];
};

static double time_of(const struct trial *trial)
{
    return trial->outcome == OUTCOME_RANKED     ? trial->time_us
           : trial->distrusted                  ? 0
           : trial->outcome == OUTCOME_REJECTED ? trial->prescreen_us
                                                : 0;
}

static struct engine *find_engine(const struct field *field, const struct trial *trial)
{
    for (size_t i = 0; i < field->engine_count; i++)
        if (trial_same_engine(field->engines[i].best, trial))
            return &field->engines[i];
    return NULL;
}

static void find_constraint_sets(struct field *field, const struct trials *all,
                                 const Pretune__Constraints *constraints)
{
    struct constraint_set *constraint_sets = field->constraint_sets;

    for (size_t i = 0; i < COUNT_OF(field->constraint_sets); i++)
        constraint_sets[i].constraints = *constraints;
    constraint_sets[1].constraints.libraries = PRETUNE__LIBRARY__CUBLASLT;
    constraint_sets[2].constraints.libraries = PRETUNE__LIBRARY__CUBLASLT;
    constraint_sets[2].constraints.has_workspace_limit = true;
    constraint_sets[2].constraints.workspace_limit_bytes = PYTORCH_WORKSPACE;
    constraint_sets[3].constraints.excluded_notes |= NOTE_NONDETERMINISTIC;
    constraint_sets[4].constraints.excluded_notes |= NOTE_TF32;
    for (size_t i = 0; i < COUNT_OF(field->constraint_sets); i++) {
        const struct trial *best = select_fastest(all, &constraint_sets[i].constraints);
        constraint_sets[i].best_us = best ? best->time_us : 0;
    }
}

/* The caller frees the engines. */
static struct field survey(const struct trials *all, const Pretune__Constraints *constraints)
{
    struct field field = {0};

    find_constraint_sets(&field, all, constraints);
    for (size_t i = 0; i < all->count; i++) {
        const struct trial *trial = all->items[i];
        struct engine *engine = time_of(trial) > 0 ? find_engine(&field, trial) : NULL;
        if (time_of(trial) > 0 && !engine)
            APPEND(field.engines, field.engine_count) = (struct engine){.best = trial};
        else if (engine && time_of(trial) < time_of(engine->best))
            engine->best = trial;
        if (time_of(trial) > 0 && trial_is_compiled(trial) && trial_allowed(trial, constraints) &&
            (!field.best_compiled || time_of(trial) < time_of(field.best_compiled)))
            field.best_compiled = trial;
    }
    for (size_t i = 0; i < all->count; i++) {
        const struct trial *trial = all->items[i];
        struct engine *engine =
            trial->expanded || trial->faulted ? find_engine(&field, trial) : NULL;
        if (!engine)
            continue;
        engine->faults += trial->faulted;
        engine->parents += trial->expanded;
        engine->fruitless +=
            trial->expanded && trial->engine_best_us < SAME_SPEED * time_of(engine->best);
    }
    return field;
}

static double score_of(const struct field *field, const struct trial *trial)
{
    size_t count = trial_is_compiled(trial) ? 1 : COUNT_OF(field->constraint_sets);
    double score = INFINITY;

    for (size_t i = 0; i < count; i++) {
        const struct constraint_set *constraint_set = &field->constraint_sets[i];
        if (constraint_set->best_us > 0 && trial_allowed(trial, &constraint_set->constraints))
            score = fmin(score, time_of(trial) / constraint_set->best_us *
                                    (i ? OTHER_CONSTRAINTS_PENALTY : 1));
    }
    return score;
}

static bool may_be_far_behind(const struct field *field, const struct trial *trial)
{
    return !trial_is_compiled(trial) ||
           (field->best_compiled && trial_same_engine(field->best_compiled, trial));
}

struct trial *frontier_next(const struct trials *all, const Pretune__Constraints *constraints,
                            bool compiled)
{
    struct field field = survey(all, constraints);
    struct trial *next = NULL;
    double least = INFINITY;

    for (size_t i = 0; i < all->count; i++) {
        struct trial *trial = all->items[i];
        if (trial->expanded || time_of(trial) == 0 || trial_is_compiled(trial) != compiled)
            continue;
        const struct engine *engine = find_engine(&field, trial);
        if (!engine || engine->faults >= MAX_FAULTS)
            continue;
        bool is_first = engine->parents == 0 && may_be_far_behind(&field, trial);
        double score = score_of(&field, trial) *
                       (1 + engine->fruitless * (compiled ? COMPILED_PENALTY : PENALTY));
        if (score < least && score <= (is_first ? MAX_FIRST_SCORE : MAX_SCORE)) {
            least = score;
            next = trial;
            next->engine_best_us = time_of(engine->best);
        }
    }
    free(field.engines);
    return next;
}

struct trial *frontier_next_to_compile(const struct trials *all,
                                       const Pretune__Constraints *constraints)
{
    struct field field = survey(all, constraints);
    struct trial *next = NULL;

    for (size_t i = 0; i < all->count; i++) {
        struct trial *trial = all->items[i];
        if (trial->outcome != OUTCOME_DEFERRED || trial->parent_us == 0 || trial->build ||
            (next && trial->parent_us >= next->parent_us))
            continue;
        const struct engine *engine = find_engine(&field, trial);
        if (engine && trial->parent_us <= STILL_PROMISING * time_of(engine->best) &&
            score_of(&field, engine->best) <=
                (may_be_far_behind(&field, trial) ? MAX_FIRST_SCORE : MAX_SCORE))
            next = trial;
    }
    free(field.engines);
    return next;
}
