/* A problem's engines, with the ranges of their knobs. */
#include <stdlib.h>

#include "daemon/worker/search/search.h"
#include "proto/base/memory.h"

Pretune__KnobInfo *ranges_add(Pretune__Engine *engine, struct knob_kind kind, int64_t minimum,
                              int64_t maximum)
{
    Pretune__KnobInfo *knob = NEW(Pretune__KnobInfo);

    pretune__knob_info__init(knob);
    knob->name = must_strdup(kind.name);
    knob->type = kind.type;
    knob->description = must_strdup(kind.description);
    knob->minimum = minimum;
    knob->maximum = maximum > minimum ? maximum : minimum;
    knob->stride = 1;
    APPEND(engine->knobs, engine->n_knobs) = knob;
    return knob;
}

static int compare_values(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

void ranges_add_values(Pretune__Engine *engine, struct knob_kind kind, const int32_t *values,
                       size_t count)
{
    if (count == 0)
        return;
    Pretune__KnobInfo *knob = ranges_add(engine, kind, 0, 0);
    for (size_t i = 0; i < count; i++)
        APPEND(knob->values, knob->n_values) = values[i];
    qsort(knob->values, count, sizeof *knob->values, compare_values);
    knob->minimum = knob->values[0];
    knob->maximum = knob->values[count - 1];
}

Pretune__Engine *engines_describe(struct search *search, const struct trial *trial)
{
    Pretune__Engine *engine = NEW(Pretune__Engine);

    pretune__engine__init(engine);
    if (trial->family->ranges)
        trial->family->ranges(listings_find(search, trial->family->backend->family), &trial->choice,
                              engine);
    return engine;
}

static void add_engine(struct search *search, const struct trial *trial, Pretune__Engines *engines)
{
    for (size_t i = 0; i < engines->n_engines; i++) {
        const Pretune__Candidate *best = engines->engines[i]->best;
        if (best->algo_id == trial->choice.algo_id &&
            strcmp(best->family, trial->family->backend->family) == 0)
            return;
    }
    Pretune__Engine *engine = engines_describe(search, trial);
    engine->best = trial_to_message(trial, &search->problem.graph);
    for (size_t i = 0; i < engine->n_knobs; i++) {
        const Pretune__Knob *set = candidate_knob(engine->best, engine->knobs[i]->name);
        if (set) {
            engine->knobs[i]->has_default = true;
            engine->knobs[i]->default_value = set->value;
        }
    }
    APPEND(engines->engines, engines->n_engines) = engine;
}

Pretune__Engines *engines_of_search(struct search *search)
{
    const struct trials *all = &search->trials;
    struct trials ranking = select_ranking(all);
    Pretune__Engines *engines = NEW(Pretune__Engines);

    pretune__engines__init(engines);
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i]->pinned)
            add_engine(search, all->items[i], engines);
    for (size_t i = 0; i < ranking.count; i++)
        if (ranking.items[i]->outcome == OUTCOME_RANKED)
            add_engine(search, ranking.items[i], engines);
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i]->outcome == OUTCOME_DEFERRED)
            add_engine(search, all->items[i], engines);
    for (size_t i = 0; i < all->count; i++)
        add_engine(search, all->items[i], engines);
    free(ranking.items);
    return engines;
}
