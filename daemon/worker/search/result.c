#include "daemon/worker/search/result.h"

#include <math.h>

#include "daemon/worker/search/kernel_reuse.h"
#include "daemon/worker/search/listings.h"
#include "daemon/worker/search/plans.h"
#include "daemon/worker/search/time_trial.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/problem/key.h"
#include "proto/types/attention.h"

/* Beyond this many, a ranked candidate is stored only if some request would get it. */
#define TOP_COUNT 24

/* A search does not compile the suggestions that are unlikely to win. These are about the mean
 * times of such a compile in the first step of the models in docs/performance.md, with an empty JIT
 * cache. A model's forward convolutions share more of their kernels than its gradients do. */
#define USUAL_FORWARD_COMPILE_MS 90
#define USUAL_COMPILE_MS 240
#define USUAL_3D_COMPILE_MS 320

/* What sorting_us() gives on the processor that those times are from. */
#define USUAL_SORTING_US 300
#define SORTED_NUMBERS 4096
#define SORTINGS 3

/* Says whether every request that allows `trial` allows one of the others too. */
static bool is_redundant(const struct trial *trial, const struct trials *others)
{
    for (size_t i = 0; i < others->count; i++) {
        const struct trial *other = others->items[i];
        if (trial_covers(other, trial) && !(other->choice.notes & ~trial->choice.notes))
            return true;
    }
    return false;
}

/* Sets each trial's standing, and returns the ranked trials that the entry stores, with a pinned
 * one first. An excluded trial gets a standing too, for when its ban is lifted. */
static struct trials final_ranking(const struct search *search)
{
    struct trials order = selection_ranking(&search->trials);
    const struct trial *deterministic = selection_deterministic_choice(&search->trials);
    struct trials ranking = {0};

    for (size_t i = 0; i < order.count; i++) {
        struct trial *trial = order.items[i];
        trial->standing = (uint32_t)i + 1;
        if (trial->outcome == OUTCOME_RANKED &&
            (ranking.count < TOP_COUNT || trial->library_rank == 1 || trial == deterministic ||
             trial->pinned || !is_redundant(trial, &ranking)))
            trials_add(&ranking, trial);
    }
    for (size_t i = ranking.count; i-- > 1;) {
        struct trial *trial = ranking.items[i];
        if (trial->pinned) {
            ranking.items[i] = ranking.items[i - 1];
            ranking.items[i - 1] = trial;
        }
    }
    free(order.items);
    return ranking;
}

static bool is_worth_recording(const struct trial *trial, const struct trials *ranking)
{
    if (trial->outcome == OUTCOME_RANKED)
        return false;
    if (trial->outcome == OUTCOME_BANNED || trial->distrusted || trial->overdue ||
        trial->standing > 0)
        return true;
    return trial->library_rank > 0 &&
           (trial->outcome != OUTCOME_DEFERRED || !is_redundant(trial, ranking));
}

static bool tried_everything(const struct search *search)
{
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = search->trials.items[i];
        if (trial->library_rank > 0 &&
            (trial->outcome == OUTCOME_DEFERRED || trial->outcome == OUTCOME_NO_MEMORY))
            return false;
    }
    return search->searched_knobs && !search->skipped_guess;
}

/* Measures this host's speed. Compiling depends on one core's speed at branches and indirect calls,
 * as sorting does. */
static double sorting_us(void)
{
    uint32_t numbers[SORTED_NUMBERS];
    uint32_t next = 1;
    double least_us = INFINITY;

    for (int round = 0; round < SORTINGS; round++) {
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            numbers[i] = next = next * 1664525 + 1013904223;
        double started_us = clock_us();
        qsort(numbers, COUNT_OF(numbers), sizeof *numbers, key_compare_hashes);
        least_us = fmin(least_us, clock_us() - started_us);
    }
    return least_us;
}

static double usual_compile_ms(const struct search *search)
{
    const struct graph *graph = &search->problem.graph;
    double usual_ms = graph_has_operation(graph, OP_CONV_FORWARD)    ? USUAL_FORWARD_COMPILE_MS
                      : graph_output(graph)->rank == 2 + MAX_SPATIAL ? USUAL_3D_COMPILE_MS
                                                                     : USUAL_COMPILE_MS;

    return usual_ms * sorting_us() / USUAL_SORTING_US;
}

/* Returns the time of the trial's build, as measured or else as estimated. *usual_ms caches the
 * estimate, and is 0 until that is first needed. */
static double building_ms(const struct search *search, const struct trial *trial, double *usual_ms)
{
    if (trial->building_us > 0 || !trial_is_compiled(trial))
        return trial->building_us / 1e3;
    if (*usual_ms == 0)
        *usual_ms = usual_compile_ms(search);
    return *usual_ms;
}

/* Estimates the time that a program without pretune would spend on the problem. Such a program asks
 * the library for suggestions, and then builds either the first or, to time them, all of them.
 * None times those of attention. */
static Pretune__StockCost *stock_cost_of(const struct search *search)
{
    Pretune__StockCost *cost = NEW(Pretune__StockCost);
    double usual_ms = 0;

    pretune__stock_cost__init(cost);
    for (size_t i = 0; i < search->listing_count; i++)
        cost->heuristics_ms += search->listings[i].heuristics_us / 1e3;
    for (size_t i = 0; i < search->trials.count; i++) {
        const struct trial *trial = search->trials.items[i];
        if (trial->is_usual && trial->library_rank == 1)
            cost->building_ms = building_ms(search, trial, &usual_ms);
        if (trial->is_usual && search->measuring && !attention_is(&search->problem.graph))
            cost->search_ms += building_ms(search, trial, &usual_ms) + trial->time_us / 1e3;
    }
    if (cost->search_ms > 0)
        cost->search_ms += cost->heuristics_ms;
    return cost;
}

Pretune__Entry *result_of_trials(struct search *search, const struct trials *trials)
{
    Pretune__Entry *entry = NEW(Pretune__Entry);

    pretune__entry__init(entry);
    entry->effort = search->job->effort;
    entry->measured = entry->verified = search->measuring && trials->count > 0;
    entry->noisy = entry->measured && time_trial_was_noisy(search);
    for (size_t i = 0; i < trials->count; i++)
        APPEND(entry->candidates, entry->n_candidates) =
            trial_to_message(trials->items[i], &search->problem.graph);
    return entry;
}

Pretune__Entry *result_of_search(struct search *search)
{
    struct trials ranking = final_ranking(search);
    Pretune__Entry *entry = result_of_trials(search, &ranking);

    entry->exhaustive = entry->measured && tried_everything(search);
    entry->stock = stock_cost_of(search);
    if (search->trials.count == 0)
        entry->refusal = must_strdup(search->refusal.message);
    for (size_t i = 0; i < search->trials.count; i++)
        if (is_worth_recording(search->trials.items[i], &ranking))
            APPEND(entry->candidates, entry->n_candidates) =
                trial_to_message(search->trials.items[i], &search->problem.graph);
    /* The reference cannot compute a graph without operations, so its kernels could not be verified
     * for another size. */
    if (search->problem.graph.dynamic && search->problem.graph.operation_count > 0)
        kernel_reuse_export(search, &ranking, entry);
    plans_add_winners(search, &ranking, entry);
    free(ranking.items);
    return entry;
}

/* Adds the trial's engine with this trial as its best, unless the list has that engine already. */
static void add_engine(struct search *search, const struct trial *trial, Pretune__Engines *engines)
{
    for (size_t i = 0; i < engines->n_engines; i++) {
        const Pretune__Candidate *best = engines->engines[i]->best;
        if (best->algo_id == trial->choice.algo_id &&
            strcmp(best->family, trial_family(trial)->name) == 0)
            return;
    }
    Pretune__Engine *engine = listings_describe_engine(search, trial);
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

Pretune__Engines *result_of_engines(struct search *search)
{
    const struct trials *all = &search->trials;
    struct trials ranking = selection_ranking(all);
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
