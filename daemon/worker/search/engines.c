/* A problem's engines, with the ranges of their knobs. */
#include <stdlib.h>

#include "daemon/worker/search/search_state.h"
#include "proto/base/memory.h"

Pretune__Engine *engines_describe(struct search *search, const struct trial *trial)
{
    Pretune__Engine *engine = NEW(Pretune__Engine);

    pretune__engine__init(engine);
    if (trial->lister->ranges)
        trial->lister->ranges(listings_find(search, trial_family(trial)->name), &trial->choice,
                              engine);
    return engine;
}

static void add_engine(struct search *search, const struct trial *trial, Pretune__Engines *engines)
{
    for (size_t i = 0; i < engines->n_engines; i++) {
        const Pretune__Candidate *best = engines->engines[i]->best;
        if (best->algo_id == trial->choice.algo_id &&
            strcmp(best->family, trial_family(trial)->name) == 0)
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
