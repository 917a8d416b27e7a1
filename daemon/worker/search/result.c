/* A finished search as an entry: its ranking, what was left out, and the winners' plans. */
#include "daemon/worker/search/search_state.h"
#include "proto/base/memory.h"

/* Past this place, a candidate is kept only if some request would get it. */
#define KEPT_PLACES 24

/* Whether any request that allows `trial` allows one of the others too. */
static bool is_redundant(const struct trial *trial, const struct trials *others)
{
    for (size_t i = 0; i < others->count; i++) {
        const struct trial *other = others->items[i];
        if (trial_covers(other, trial) && !(other->choice.notes & ~trial->choice.notes))
            return true;
    }
    return false;
}

/* An excluded trial keeps its standing, for when the ban is lifted. */
static struct trials keep_ranking(const struct search *search)
{
    struct trials order = select_ranking(&search->trials);
    const struct trial *deterministic = select_deterministic_choice(&search->trials);
    struct trials ranking = {0};

    for (size_t i = 0; i < order.count; i++) {
        struct trial *trial = order.items[i];
        trial->standing = (uint32_t)i + 1;
        if (trial->outcome == OUTCOME_RANKED &&
            (ranking.count < KEPT_PLACES || trial->library_rank == 1 || trial == deterministic ||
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
    if (trial->outcome == OUTCOME_BANNED || trial->distrusted || trial->standing > 0)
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

Pretune__Entry *result_of_trials(struct search *search, const struct trials *trials)
{
    Pretune__Entry *entry = NEW(Pretune__Entry);

    pretune__entry__init(entry);
    entry->effort = search->job->effort;
    entry->measured = entry->verified = search->measuring && trials->count > 0;
    entry->noisy = entry->measured && noise_spoiled(search);
    for (size_t i = 0; i < trials->count; i++)
        APPEND(entry->candidates, entry->n_candidates) =
            trial_to_message(trials->items[i], &search->problem.graph);
    return entry;
}

Pretune__Entry *result_of_search(struct search *search)
{
    struct trials ranking = keep_ranking(search);
    Pretune__Entry *entry = result_of_trials(search, &ranking);

    entry->exhaustive = entry->measured && tried_everything(search);
    entry->stock = stock_cost_of(search);
    if (search->trials.count == 0)
        entry->refusal = must_strdup(search->refusal.message);
    for (size_t i = 0; i < search->trials.count; i++)
        if (is_worth_recording(search->trials.items[i], &ranking))
            APPEND(entry->candidates, entry->n_candidates) =
                trial_to_message(search->trials.items[i], &search->problem.graph);
    /* What the reference cannot compute is only ever the library's choice for that very size. */
    if (search->problem.graph.dynamic && search->problem.graph.operation_count > 0)
        kernel_reuse_store(search, &ranking, entry);
    plans_store_winners(search, &ranking, entry);
    free(ranking.items);
    return entry;
}
